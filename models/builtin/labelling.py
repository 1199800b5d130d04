"""Tissue labels for a run of slices, on the scan's own grid."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from types import MappingProxyType

import cv2
import numpy as np

from models.builtin.tissue import Segmented, TissueModel
from models.composition import Amounts, areas
from models.grid import to_grid
from models.hazards import Hazards, find_hazards
from models.regions import Labels, Values, tissues
from models.scan import Scan, every, nearest
from models.threads import side_by_side

# The HU ranges sit about 70 HU from the middle of muscle and of fat. Above this much noise,
# pixels of one start to cross into the range of the other.
NOISY_HU = 28.0
# One pixel of the network's grid: the regions hardly move over this distance.
_SHARED_MM = 1.5


@dataclass(frozen=True)
class Labelled:
    index: int
    labels: Labels
    areas: Amounts
    hazards: Hazards


def _anchors(z_mm: Values, indices: Sequence[int], exact: Collection[int]) -> list[int]:
    """For each slice, the one whose regions it takes: itself, unless the slices are very thin."""
    spaced = np.array(every(z_mm, 2 * _SHARED_MM))
    closest = (int(spaced[nearest(z_mm[spaced], z_mm[index])]) for index in indices)
    return [
        index if index in exact or abs(z_mm[anchor] - z_mm[index]) > _SHARED_MM else anchor
        for index, anchor in zip(indices, closest, strict=True)
    ]


def label_slices(
    scan: Scan,
    model: TissueModel,
    indices: Sequence[int],
    noise_hu: float,
    exact: Collection[int] = (),
    segmented: Mapping[int, Segmented] = MappingProxyType({}),
) -> Iterator[Labelled]:
    """A noisy scan is smoothed before the HU ranges apply. Densities use the pixels as they are.

    Thin slices share their regions, but each has its own HU. The `exact` ones never share.
    `segmented` holds what the model has already made of some of the slices.
    """
    sigma_mm = 0.0 if noise_hu <= NOISY_HU else min(0.75 * np.sqrt(noise_hu / NOISY_HU), 1.5)
    sigma_y, sigma_x = (sigma_mm / mm for mm in scan.spacing_mm)

    sharing = defaultdict(list)
    for index, anchor in zip(indices, _anchors(scan.z_mm, indices, exact), strict=True):
        sharing[anchor].append(index)

    def around(anchor: int) -> list[Labelled]:
        at_anchor = scan.slice(anchor)
        found = segmented.get(anchor) or model.segment(to_grid(at_anchor, scan.spacing_mm))
        hazards = find_hazards(found.regions, at_anchor, scan.measured(anchor), scan.spacing_mm)
        regions = found.measured_regions(at_anchor.shape)
        labelled = []
        for index in sharing[anchor]:
            hu = at_anchor if index == anchor else scan.slice(index)
            smooth = cv2.GaussianBlur(hu, (0, 0), sigma_x, sigmaY=sigma_y) if sigma_mm else hu
            labels = tissues(regions, np.asarray(smooth, np.float32))
            labelled.append(Labelled(index, labels, areas(labels, hu, scan.spacing_mm), hazards))
        return labelled

    done = {one.index: one for one in chain.from_iterable(side_by_side(around, sharing))}
    return (done[index] for index in indices)
