"""A CT stack as true axial slices in HU, decoded on demand."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from models.regions import Image, Labels, Mask
from service.imaging.cache import ImageCache
from service.imaging.errors import ImagingError
from service.imaging.frames import Frame
from service.imaging.grid import axial_grid
from service.imaging.hounsfield import PADDING, Marked, as_hu, is_whole, measured, read_marked
from service.imaging.limits import MAX_LOADED_BYTES
from service.imaging.prefetch import Prefetcher
from service.imaging.stacks import Stack
from service.imaging.tilt import Tilt

CACHE_BYTES = 256 * 2**20
# How many slices are decoded before they are asked for.
_AHEAD = 6
_RECENT_PLANES = 2 * _AHEAD


class Volume:
    """Implements `models.scan.Scan`, with one slice for each frame. Safe to share among threads.

    `origin_mm` is the x and y of the first pixel of every slice, and `shape` its rows and columns.
    `gaps` holds the z of the slices below and above each stretch of missing ones.
    """

    def __init__(self, stack: Stack, cache_bytes: int = CACHE_BYTES) -> None:
        if stack.modality != "CT":
            raise ImagingError("Only CT has values in HU")
        self.stack = stack
        self._grid = grid = axial_grid(stack)
        self.shape = grid.shape
        self.origin_mm = grid.origin_mm
        self.gaps = [(float(grid.z_mm[i]), float(grid.z_mm[i + 1])) for i in stack.gaps]
        self._tilt = None if grid.lift_mm is None else Tilt(stack, grid.z_mm, grid.lift_mm)

        compact = grid.warps is None and all(map(is_whole, stack.frames))
        frame_bytes = grid.shape[0] * grid.shape[1] * (2 if compact else 4)
        needed = self._tilt.frames_per_plane if self._tilt else 1
        if needed * frame_bytes > MAX_LOADED_BYTES:
            raise ImagingError("The slices are too thin and too tilted to resample in memory")
        capacity = cache_bytes // frame_bytes
        if grid.warps is None:
            self._frames = self._warped = ImageCache(max(capacity, needed))
        else:
            self._frames = ImageCache(max(capacity // 2, 1))
            self._warped = ImageCache(max(capacity // 2, needed))
        self._planes = ImageCache(_RECENT_PLANES)
        self._prefetcher = Prefetcher(min(_AHEAD, capacity // 4))

    @property
    def z_mm(self) -> NDArray[np.float64]:
        return self._grid.z_mm

    @property
    def spacing_mm(self) -> tuple[float, float]:
        return self._grid.spacing_mm

    @property
    def resampled(self) -> bool:
        """Whether slices are interpolated, so that `native` differs from `slice`."""
        return self._tilt is not None or self._grid.warps is not None

    def prefetch(self, indices: Iterable[int]) -> None:
        """Announce the slices that `slice` will be asked for next, in order, and return at once.

        Other threads then decode a few slices ahead of the caller. A slice that cannot be read
        raises only when it is asked for.
        """
        self._prefetcher.announce([self._checked(index) for index in indices], self._plane)

    def slice(self, index: int) -> Image:
        self._prefetcher.reached(self._checked(index), self._plane)
        return as_hu(self._plane(index))

    def native(self, index: int) -> Image:
        return as_hu(self._frame(self._checked(index)))

    def measured(self, index: int) -> Mask:
        """The pixels of a slice that lie inside the reconstructed field of view."""
        return measured(self._plane(index))

    def frame_at(self, index: int) -> Frame:
        """The frame that passes through the centre of a slice."""
        return self.stack.frames[index]

    def to_source(self, labels: Mapping[int, Labels]) -> tuple[list[Frame], Labels]:
        """The frames that these slices touch, feet first, and the labels on their own pixels."""
        on_grid = {self._checked(index): mask for index, mask in labels.items()}
        if any(mask.shape != self.shape for mask in on_grid.values()):
            raise ValueError("Labels must have the shape of a slice")
        if self._tilt:
            met = ((i, self._tilt.frame_labels(i, on_grid)) for i in range(len(self.z_mm)))
            on_grid = {index: mask for index, mask in met if mask is not None}
        indices = sorted(on_grid)
        masks = np.zeros((len(indices), *self.stack.layout.shape), np.uint8)
        for mask, index in zip(masks, indices, strict=True):
            turned = self._grid.turn.apply(mask)
            if self._grid.warps is None:
                turned[:] = on_grid[index]
            else:
                flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
                warp = self._grid.warps[index]
                turned[:] = cv2.warpAffine(on_grid[index], warp, turned.shape[::-1], flags=flags)
        return [self.stack.frames[index] for index in indices], masks

    def _checked(self, index: int) -> int:
        return range(len(self.z_mm))[index]

    def _plane(self, index: int) -> Marked:
        index, tilt = self._checked(index), self._tilt
        if tilt is None:
            return self._on_grid(index)
        return self._planes.get(index, lambda index: tilt.plane(index, self._on_grid))

    def _on_grid(self, index: int) -> Marked:
        warps = self._grid.warps
        if warps is None:
            return self._frame(index)
        return self._warped.get(index, lambda i: _warp(self._frame(i), warps[i], self.shape))

    def _frame(self, index: int) -> Marked:
        return self._frames.get(index, self._decode)

    def _decode(self, index: int) -> Marked:
        marked = read_marked(self.stack.frames[index])
        if _is_blank(marked) and index in self._between_blank_ends:
            raise ImagingError("An image in the middle of the series is blank")
        return np.ascontiguousarray(self._grid.turn.apply(marked))

    @cached_property
    def _between_blank_ends(self) -> range:
        frames = self.stack.frames
        first, last = (
            next((i for i in order if not _is_blank(read_marked(frames[i]))), 0)
            for order in (range(len(frames)), reversed(range(len(frames))))
        )
        return range(first, last)


def _is_blank(marked: Marked) -> bool:
    return bool(marked.max() == PADDING)


def _warp(marked: Marked, warp: NDArray[np.float64], shape: tuple[int, int]) -> Marked:
    size = shape[::-1]
    hu = cv2.warpAffine(as_hu(marked), warp, size, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpAffine(measured(marked).astype(np.float32), warp, size)
    return np.where(covered >= 0.5, hu, PADDING).astype(np.float32)
