"""The SAROS body-region maps, on the tissue network's grid."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from models.grid import PIXEL_MM
from models.regions import Labels, Region
from models.training.corpus import TEST_PATIENTS
from models.training.tables import read_rows

IGNORE = 255

# Painting needs finer labels than the network learns, so these three keep a code of their own.
HEART, IMPLANT, GLAND = 10, 11, 12

_FROM_SAROS = np.full(256, IGNORE, np.uint8)
_FROM_SAROS[:14] = [
    Region.BACKGROUND,
    Region.SUBCUTANEOUS,
    Region.MUSCLE,
    Region.ABDOMEN,
    Region.LUNG,
    Region.BONE,
    GLAND,
    HEART,
    IMPLANT,
    Region.MEDIASTINUM,
    Region.BRAIN,
    Region.CANAL,
    GLAND,
    GLAND,
]
TO_REGION = np.arange(256).astype(np.uint8)
TO_REGION[[HEART, IMPLANT, GLAND]] = [Region.MEDIASTINUM, Region.SUBCUTANEOUS, Region.MEDIASTINUM]
_ARM_PARTS = (5, 6)


@dataclass(frozen=True)
class Case:
    """One scan's labelled slices, feet to head, as [slice, row, column] in LPS order."""

    id: str
    patient: str
    male: bool
    split: str
    z_mm: NDArray[np.float64]
    codes: Labels
    arms: Labels | None
    held_out: bool

    @property
    def calibrates(self) -> bool:
        """One training patient in ten is kept from the body network, to calibrate it on."""
        return not self.held_out and zlib.crc32(self.patient.encode()) % 10 == 0

    def regions(self) -> Labels:
        """The maps as the tissue network would label them."""
        regions = TO_REGION[self.codes]
        if self.arms is not None:
            regions[(self.arms > 0) & (regions > 0)] = Region.ARM
        regions[regions == IGNORE] = Region.BACKGROUND
        return regions


def native_regions(folder: Path, case_id: str) -> tuple[Labels, NDArray[np.float64]]:
    """One case's regions on its own CT grid, with the z of each labelled slice."""
    with np.load(folder / "cases" / f"{case_id}.npz") as arrays:
        return TO_REGION[_FROM_SAROS[arrays["regions"]]], arrays["z_mm"]


def read_cases(folder: Path, wanted: Callable[[str, bool], bool] | None = None) -> Iterator[Case]:
    """Read `cases.csv` and `cases/*.npz`. A patient with any scan in the test split is held out.

    `wanted` gets a case's ID and whether it is held out.
    """
    rows = read_rows(folder / "cases.csv")
    held_out = TEST_PATIENTS | {row["tcia_case_id"] for row in rows if row["split"] == "test"}
    for row in rows:
        if wanted and not wanted(row["id"], row["tcia_case_id"] in held_out):
            continue
        with np.load(folder / "cases" / f"{row['id']}.npz") as arrays:
            scale = arrays["spacing_mm"] / PIXEL_MM
            codes = _FROM_SAROS[_resized(arrays["regions"], scale)]
            parts = _resized(arrays["parts"], scale) if "parts" in arrays else None
            z_mm = arrays["z_mm"]
        used = np.asarray((codes > 0).any(axis=0))
        rows_used, columns_used = np.flatnonzero(used.any(1)), np.flatnonzero(used.any(0))
        box = np.s_[:, rows_used[0] : rows_used[-1] + 1, columns_used[0] : columns_used[-1] + 1]
        yield Case(
            id=row["id"],
            patient=row["tcia_case_id"],
            male=row["sex"] == "male",
            split=row["split"],
            z_mm=z_mm,
            codes=codes[box].copy(),
            arms=None if parts is None else np.isin(parts[box], _ARM_PARTS).astype(np.uint8),
            held_out=row["tcia_case_id"] in held_out,
        )


def _resized(maps: Labels, scale: NDArray[np.float64]) -> Labels:
    size = (round(maps.shape[2] * scale[0]), round(maps.shape[1] * scale[1]))
    resized = [cv2.resize(one, size, interpolation=cv2.INTER_NEAREST_EXACT) for one in maps]
    return np.array(resized, np.uint8)
