"""Where a series can be measured: the slices through T12, L3 and L4, or why there are none."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from models.builtin.bundle import BuiltinModels
from models.builtin.levels import Levels
from models.builtin.survey import Anatomy
from models.regions import Values
from models.scan import nearest
from models.vertebrae import POSITION_MM
from service.imaging.volume import Volume

MEASURED_LEVELS = ("T12", "L3", "L4")
_LEAST_CLARITY = 0.5
_LEAST_CONFIDENCE, _SURE = 0.9, 0.96
_FARTHEST_SLICE_MM = 5.5
# Nearer to the first or last slice, the true centre may lie beyond it.
_NEAREST_END_MM = 4.0
# A range includes both of its end slices, so it is one slice longer, but by no more than this.
_USUAL_SLICE_MM = 3.0
# The body position alone is rarely wrong by more than a vertebra.
_POSITION_SLACK_MM = 35.0


@dataclass(frozen=True)
class Landmarks:
    """Each measured level has a slice in `indices` or a reason in `absent`.

    `span` is the slices of whatever part of T12 to L4 is in view, found or not.
    """

    z_mm: Mapping[str, float] = field(default_factory=dict)
    indices: Mapping[str, int] = field(default_factory=dict)
    absent: Mapping[str, str] = field(default_factory=dict)
    span: range = range(0)
    notes: tuple[str, ...] = ()

    @classmethod
    def refused(cls, reason: str) -> "Landmarks":
        return cls(absent=dict.fromkeys(MEASURED_LEVELS, reason))


def _why_absent(name: str, levels: Levels, volume: Volume, expected_mm: float) -> str | None:
    z_mm = levels.z_mm.get(name, expected_mm)
    if not volume.z_mm[0] <= z_mm <= volume.z_mm[-1]:
        return f"{name} is not in the scan"
    if name in levels.z_mm and np.abs(volume.z_mm[[0, -1]] - z_mm).min() < _NEAREST_END_MM:
        return f"{name} is cut by the end of the scan"
    if np.abs(volume.z_mm - z_mm).min() > _FARTHEST_SLICE_MM:
        return f"{name} falls in a gap between slices"
    if name not in levels.z_mm and (levels.doubt or levels.confidence >= _LEAST_CONFIDENCE):
        return levels.doubt or f"{name} is not in the scan"
    if levels.clarity.get(name, 0) < _LEAST_CLARITY:
        return f"{name} cannot be told from its neighbours"
    if levels.confidence < _LEAST_CONFIDENCE:
        return "The level is uncertain: the ribs and the trunk's shape give different counts"
    return None


def end_slices(z_mm: Values, low_mm: float, high_mm: float) -> tuple[int, int]:
    """Of the two slices around each centre, the pair whose range is nearest to the true length.

    Rounding each end by itself would make a volume err twice, and grow with the slices' thickness.
    """
    length_mm = high_mm - low_mm + min(float(np.median(np.diff(z_mm))), _USUAL_SLICE_MM)

    def misfit(ends: tuple[int, int]) -> float:
        within = z_mm[ends[0] : ends[1] + 1]
        moved_mm = abs(within[0] - low_mm) + abs(within[-1] - high_mm)
        return float(abs(np.gradient(within).sum() - length_mm) + moved_mm / 10)

    first, last = np.searchsorted(z_mm, (low_mm, high_mm)).tolist()
    return min(product((first - 1, first), (last - 1, last)), key=misfit)


def find_landmarks(volume: Volume, anatomy: Anatomy, models: BuiltinModels) -> Landmarks:
    positions_mm = np.array([POSITION_MM[name] for name in MEASURED_LEVELS])
    expected = dict(zip(MEASURED_LEVELS, anatomy.positions.z_at(positions_mm), strict=True))
    in_reach = expected["T12"] > volume.z_mm[0] - _POSITION_SLACK_MM
    levels = models.levels(volume, anatomy) if in_reach else Levels()
    reasons = {name: _why_absent(name, levels, volume, z) for name, z in expected.items()}
    found = {name: levels.z_mm[name] for name, reason in reasons.items() if reason is None}

    low_mm, high_mm = (found.get(name, expected[name]) for name in ("L4", "T12"))
    in_view = low_mm <= volume.z_mm[-1] and high_mm >= volume.z_mm[0]
    indices = {name: nearest(volume.z_mm, z_mm) for name, z_mm in found.items()}
    if {"L4", "T12"} <= found.keys():
        indices["L4"], indices["T12"] = end_slices(volume.z_mm, low_mm, high_mm)
    ends = [indices.get(end, nearest(volume.z_mm, expected[end])) for end in ("L4", "T12")]
    # A level that was found can lie beyond an end that is only expected.
    spanned = [*(ends if in_view else ()), *indices.values()]
    unsure = found and levels.confidence < _SURE
    return Landmarks(
        z_mm=found,
        indices=indices,
        absent={name: reason for name, reason in reasons.items() if reason},
        span=range(min(spanned), max(spanned) + 1) if spanned else range(0),
        notes=("The level may be off by one vertebra; check the sagittal view",) if unsure else (),
    )
