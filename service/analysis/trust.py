"""Which tissues of a slice or a range can be reported, and which need a mark."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from models.builtin.labelling import Labelled
from models.regions import TissueLabel

# A flank is about as round as a circle of this radius, which gives the area behind a cut.
_FLANK_RADIUS_MM = 130.0
_WALL_MM = 10.0
_LARGE_LOSS = {TissueLabel.SAT: 0.15, TissueLabel.MUSCLE: 0.05}
_SOME_CUT_MM = 12.0
_LONG_CAVITY_CUT_MM = 60.0
_SOME_METAL_CM2, _HEAVY_METAL_CM2 = 0.1, 1.0


@dataclass(frozen=True)
class Trust:
    withheld: frozenset[TissueLabel]
    notes: tuple[str, ...]


def judge(slices: Sequence[Labelled]) -> Trust:
    hazards = [one.hazards for one in slices]

    def area_cm2(tissue: TissueLabel) -> float:
        return float(np.mean([one.areas[tissue] for one in slices]))

    withheld: set[TissueLabel] = set()
    notes = []
    deep_mm = np.mean([one.deep_cut_mm for one in hazards])
    lost_mm2 = (
        np.mean([np.sum(np.power(one.cuts_mm, 3)) for one in hazards]) / 12 / _FLANK_RADIUS_MM
    )
    if lost_mm2 / 100 > _LARGE_LOSS[TissueLabel.SAT] * area_cm2(TissueLabel.SAT):
        withheld.add(TissueLabel.SAT)
        notes.append("Subcutaneous fat is withheld: much of it is cut off by the field of view")
    elif any(sum(one.cuts_mm) > _SOME_CUT_MM for one in hazards):
        notes.append("Subcutaneous fat is slightly cut off by the field of view, so it reads low")
    if deep_mm * _WALL_MM / 100 > _LARGE_LOSS[TissueLabel.MUSCLE] * area_cm2(TissueLabel.MUSCLE):
        withheld |= {TissueLabel.MUSCLE, TissueLabel.MUSCULAR_FAT}
        notes.append("Muscle is withheld: the body wall is cut off by the field of view")
    elif any(one.deep_cut_mm > _SOME_CUT_MM for one in hazards):
        notes.append("Muscle is slightly cut off by the field of view, so it reads low")
    if np.mean([one.cavity_cut_mm for one in hazards]) > _LONG_CAVITY_CUT_MM:
        withheld.add(TissueLabel.VAT)
        notes.append("Visceral fat is withheld: the abdomen is cut off by the field of view")

    if np.mean([one.metal_cm2 for one in hazards]) > _HEAVY_METAL_CM2:
        withheld |= set(TissueLabel)
        notes.append("All tissues are withheld: heavy metal artefact")
    elif any(one.metal_cm2 > _SOME_METAL_CM2 for one in hazards):
        notes.append("Metal in view may disturb the values")
    if any(one.arms for one in hazards):
        notes.append("The arms lie beside the trunk and are left out")
    return Trust(frozenset(withheld), tuple(notes))
