"""One smooth body position per height, from the body network's noisy reading of each slice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from models.regions import Values
from models.vertebrae import SCALE_SD

# Neighbouring slices err together, so each counts for less than its own error bar suggests.
_SHARED_ERROR = 3.0
# Single vertebrae are longer or shorter than the average spine's, by about 1.8 mm each.
_DRIFT_MM2_PER_MM = 0.1
_OUTLIER = 2.5


@dataclass(frozen=True)
class Positions:
    """`misfit` is the median distance of a slice's reading from the curve, in its error bars."""

    z_mm: Values
    position_mm: Values
    misfit: float

    def at(self, z_mm: Values) -> Values:
        """The body position at these heights, continued at life size beyond the scan."""
        return z_mm + np.interp(z_mm, self.z_mm, self.position_mm - self.z_mm)

    def z_at(self, position_mm: Values) -> Values:
        return position_mm + np.interp(position_mm, self.position_mm, self.z_mm - self.position_mm)


@dataclass(frozen=True)
class Correction:
    """How far the body network reads too high on real CT, at a few of its readings.

    It reads higher still in a small trunk: by `size_mm` for each unit of `Anatomy.size`.
    """

    read_mm: Sequence[float] = (0.0,)
    excess_mm: Sequence[float] = (0.0,)
    size_mm: float = 0.0

    def applied(self, positions: Positions, size: float) -> Positions:
        read_mm = positions.position_mm - self.size_mm * size
        excess_mm = np.interp(read_mm, self.read_mm, self.excess_mm)
        return replace(positions, position_mm=read_mm - excess_mm)


def fit_positions(z_mm: Values, read_mm: Values, error_mm: Values) -> Positions:
    """Gaussian-process regression about a life-size spine, with outliers weighted down."""
    z = z_mm - z_mm.mean()
    offset = read_mm - z
    middle = np.median(offset)
    prior = 100.0**2 + SCALE_SD**2 * np.outer(z, z)
    prior += _DRIFT_MM2_PER_MM * np.minimum.outer(z - z[0], z - z[0])
    smooth = np.full_like(z, middle)
    for _ in range(4):
        miss = np.abs(offset - smooth) / error_mm
        noise = _SHARED_ERROR * error_mm**2 * (1 + (miss / _OUTLIER) ** 2)
        smooth = middle + prior @ np.linalg.solve(prior + np.diag(noise), offset - middle)
    return Positions(z_mm, z + smooth, float(np.median(miss)))
