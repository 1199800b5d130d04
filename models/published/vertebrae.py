"""Run an imported vertebra model, and place each level on the slice where its mask is largest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from models.builtin.levels import Levels
from models.published.description import VertebraeDescription
from models.published.engine import Fold
from models.published.sliding_window import class_scores
from models.published.voxels import Slices, normalise, resample
from models.regions import Labels, Values
from models.vertebrae import POSITION_MM

# An adult's T12 holds about 40 cm3, and its body and arch span about 50 mm.
_LEAST_CM3 = 10.0
_TALLEST_MM = 100.0
# The largest slice may lie anywhere within a body, so a distance is only roughly the usual one.
_SLACK_MM, _SLACK_SHARE = 18.0, 0.2
_FROM_L4_TO_T12 = ("L4", "L3", "L2", "L1", "T12")


def largest_slices(areas_mm2: Mapping[str, Values], z_mm: Values) -> Levels:
    """The second paper's rule, from each vertebra's area on each slice.

    A vertebra whose largest slice may lie beyond the scan is left out. One that is scattered, or
    not where the others put it, has no clarity.
    """
    found, whole = {}, {}
    for name in _FROM_L4_TO_T12:
        area_mm2 = areas_mm2.get(name, np.zeros(len(z_mm)))
        largest_mm2 = area_mm2.max()
        cut_off = max(area_mm2[0], area_mm2[-1]) > largest_mm2 / 2
        if area_mm2 @ np.gradient(z_mm) / 1000 >= _LEAST_CM3 and not cut_off:
            found[name] = float(z_mm[area_mm2.argmax()])
            whole[name] = np.ptp(z_mm[area_mm2 > largest_mm2 / 10]) <= _TALLEST_MM

    def agree(one: str, other: str) -> bool:
        usual_mm = POSITION_MM[one] - POSITION_MM[other]
        return abs(found[one] - found[other] - usual_mm) <= _SLACK_MM + _SLACK_SHARE * abs(usual_mm)

    clarity = {one: float(whole[one] and all(agree(one, two) for two in found)) for one in found}
    return Levels(found, clarity, confidence=1.0)


@dataclass(frozen=True)
class Vertebrae:
    description: VertebraeDescription
    folds: Sequence[Fold]

    def segment(self, slices: Slices) -> Labels:
        """The model's classes on its own grid, as [z, y, x] in RAS."""
        model = self.description
        # TotalSegmentator hands the network whole HU.
        hu = np.trunc(resample(slices, model.spacing_mm)).T.transpose(model.axes)
        scores = class_scores(normalise(hu, model.intensity), self.folds, model, len(model.labels))
        classes = np.array([plane.argmax(axis=0) for plane in scores.swapaxes(0, 1)], np.uint8)
        return classes.transpose(np.argsort(model.axes))

    def levels(self, slices: Slices) -> Levels:
        """`slices` must be axial."""
        model = self.description
        classes = self.segment(slices)
        counts = np.array(
            [np.bincount(one.ravel(), minlength=len(model.labels)) for one in classes]
        )
        areas_mm2 = {
            name: counts[:, at] * model.spacing_mm**2
            for at, name in enumerate(model.labels)
            if name
        }
        low_mm, high_mm = slices.positions_mm[[0, -1]]
        return largest_slices(areas_mm2, np.linspace(low_mm, high_mm, len(classes)))
