"""The one form in which a CT reaches the models."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from models.regions import Image, Mask


class Scan(Protocol):
    """True axial slices in HU, from feet to head, decoded only when asked for.

    Rows run towards the patient's back and columns towards the patient's left, however the
    patient lay. Padding reads as air. The slices need not be evenly spaced. Several threads read
    at once.
    """

    @property
    def z_mm(self) -> NDArray[np.float64]:
        """Each slice's z in patient coordinates, strictly ascending."""

    @property
    def spacing_mm(self) -> tuple[float, float]:
        """The distance between rows, then between columns."""

    def prefetch(self, indices: Iterable[int]) -> None:
        """Say which slices will be asked for next, so that decoding can run ahead."""

    def slice(self, index: int) -> Image:
        """The slice at `z_mm[index]`."""

    def native(self, index: int) -> Image:
        """The nearest acquired image, never interpolated, for judging noise and sharpness."""

    def measured(self, index: int) -> Mask:
        """The pixels of a slice that lie inside the reconstructed field of view."""


@dataclass(frozen=True)
class ArrayScan:
    """A scan that is already in memory, as [slice, row, column]."""

    hu: NDArray[np.int16]
    z_mm: NDArray[np.float64]
    spacing_mm: tuple[float, float]

    def prefetch(self, indices: Iterable[int]) -> None:
        """There is nothing to decode."""

    def slice(self, index: int) -> Image:
        return np.asarray(self.hu[index], np.float32)

    def native(self, index: int) -> Image:
        return self.slice(index)

    def measured(self, index: int) -> Mask:
        return np.ones(self.hu.shape[1:], bool)


def nearest(z_mm: NDArray[np.float64], wanted_mm: float) -> int:
    return int(np.abs(z_mm - wanted_mm).argmin())


def every(z_mm: NDArray[np.float64], step_mm: float) -> list[int]:
    """The indices of slices about `step_mm` apart, with the first and the last."""
    wanted = np.linspace(z_mm[0], z_mm[-1], round((z_mm[-1] - z_mm[0]) / step_mm) + 2)
    return sorted({nearest(z_mm, one) for one in wanted})
