"""The one form in which a CT reaches the models."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from models.regions import Image


class Scan(Protocol):
    """True axial slices in HU, from feet to head, decoded only when asked for.

    Rows run towards the patient's back and columns towards the patient's left, however the
    patient lay. Padding reads as air. The slices need not be evenly spaced.
    """

    @property
    def z_mm(self) -> NDArray[np.float64]:
        """Each slice's z in patient coordinates, strictly ascending."""

    @property
    def spacing_mm(self) -> tuple[float, float]:
        """The distance between rows, then between columns."""

    def slice(self, index: int) -> Image:
        """The slice at `z_mm[index]`."""

    def native(self, index: int) -> Image:
        """The nearest acquired image, never interpolated, for judging noise and sharpness."""


@dataclass(frozen=True)
class ArrayScan:
    """A scan that is already in memory, as [slice, row, column]."""

    hu: NDArray[np.int16]
    z_mm: NDArray[np.float64]
    spacing_mm: tuple[float, float]

    def slice(self, index: int) -> Image:
        return np.asarray(self.hu[index], np.float32)

    native = slice
