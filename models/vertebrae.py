"""The average adult spine.

A body position is a height on this spine, in mm above the middle of L3. The spacings are medians
over the 2,067 scans with five lumbar vertebrae in ImFusion's VID data set.
"""

from collections.abc import Mapping

import numpy as np

from models.regions import Values

POSITION_MM = {
    "L5": -72.0,
    "L4": -36.0,
    "L3": 0.0,
    "L2": 34.5,
    "L1": 67.5,
    "T12": 98.9,
    "T11": 127.4,
    "T10": 153.0,
    "T9": 177.0,
    "T8": 200.3,
    "T7": 222.9,
    "T6": 245.2,
    "T5": 266.5,
    "T4": 287.0,
    "T3": 306.3,
    "T2": 324.9,
    "T1": 342.9,
    "C7": 359.8,
    "C6": 375.6,
    "C5": 391.1,
    "C4": 407.1,
    "C3": 423.7,
    "C2": 447.1,
    "C1": 462.6,
}
NAMES = tuple(POSITION_MM)
LAST_RIB = NAMES.index("T12")
POSITIONS_MM = np.array(list(POSITION_MM.values()))

# How much one person's spine is longer or shorter than this one, as a standard deviation.
SCALE_SD = 0.07


def coverage(low_mm: float, high_mm: float) -> tuple[str, str]:
    """The highest and lowest vertebra in view between two body positions.

    Anything below L5 counts as L5, and anything above C1 as C1.
    """
    top, bottom = (NAMES[np.abs(POSITIONS_MM - end).argmin()] for end in (high_mm, low_mm))
    return top, bottom


def known_positions_mm(centres: Mapping[str, float], z_mm: Values) -> Values:
    """The body position at these heights, from the z of some vertebrae. Life size beyond them."""
    names = sorted(centres, key=centres.__getitem__)
    shifts_mm = [POSITION_MM[name] - centres[name] for name in names]
    return z_mm + np.interp(z_mm, [centres[name] for name in names], shifts_mm)
