"""Cutting level planes from tilted frames, and putting labels back on those frames."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from models.regions import Labels
from service.imaging.frames import Vector
from service.imaging.hounsfield import PADDING, Marked, measured
from service.imaging.stacks import Stack


class Tilt:
    """Frames and planes share their `z_mm`, and cross at the centre of the grid.

    Pixels are kept in order of lift, so the band where a frame meets a plane is one slice of them.
    """

    def __init__(self, stack: Stack, z_mm: Vector, lift_mm: NDArray[np.float64]) -> None:
        self._z_mm = z_mm
        self._shape = lift_mm.shape
        self._order = lift_mm.argsort(axis=None, kind="stable")
        self._lift_mm = lift_mm.ravel()[self._order]
        # Entry i describes the step below frame i. Nothing is interpolated across a gap.
        self._steps_mm = np.r_[np.inf, np.diff(z_mm), np.inf]
        self._steps_mm[[gap + 1 for gap in stack.gaps]] = np.inf
        finite = self._steps_mm[np.isfinite(self._steps_mm)]
        self._edge_mm = float(np.median(finite) if len(finite) else stack.thickness_mm or 1) / 2

    @property
    def frames_per_plane(self) -> int:
        reached = np.searchsorted(self._z_mm, self._z_mm + np.ptp(self._lift_mm))
        return int((reached - np.arange(len(reached))).max()) + 2

    def plane(self, index: int, frame: Callable[[int], Marked]) -> Marked:
        """Interpolate linearly, along z, between the frames above and below each pixel."""
        total, weight = np.zeros((2, len(self._order)), np.float32)
        for source, band, above_mm in self._bands(self._z_mm[index], -1, share=1.0):
            step_mm = np.where(above_mm < 0, *self._steps_mm[source : source + 2])
            values = frame(source).ravel()[self._order[band]]
            share = (1 - np.abs(above_mm) / step_mm) * measured(values)
            total[band] += share * values
            weight[band] += share
        plane = np.empty_like(total)
        plane[self._order] = np.divide(
            total, weight, out=np.full_like(total, PADDING), where=weight >= 0.5
        )
        return plane.reshape(self._shape)

    def frame_labels(self, index: int, labels: Mapping[int, Labels]) -> Labels | None:
        """Each pixel's label in the nearest plane, or None if no labelled plane meets the frame."""
        found = None
        for plane, band, _ in self._bands(self._z_mm[index], 1, share=0.5):
            if plane in labels:
                found = np.zeros(self._shape, np.uint8) if found is None else found
                found.flat[self._order[band]] = labels[plane].flat[self._order[band]]
        return found

    def _bands(self, z_mm: float, sign: int, share: float) -> Iterator[tuple[int, slice, Vector]]:
        """Where the surface `z_mm + sign * lift` comes within a share of a step of each level."""
        reach_mm = np.where(np.isfinite(self._steps_mm), share * self._steps_mm, self._edge_mm)
        bounds = np.stack([self._z_mm - reach_mm[:-1], self._z_mm + reach_mm[1:]]) - z_mm
        starts, stops = np.searchsorted(self._lift_mm, (sign * bounds)[::sign])
        for level in np.flatnonzero(stops > starts):
            band = slice(starts[level], stops[level])
            yield int(level), band, z_mm + sign * self._lift_mm[band] - self._z_mm[level]
