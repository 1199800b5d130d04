"""Which pixels each tile of a convolution reads and writes."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Indices = NDArray[np.int32]


@dataclass(frozen=True)
class Tiling:
    """A convolution of `taps` along each axis, padded so that only the stride changes the size.

    `shape` is the input's [sample, *axes], and a tile has `tile` outputs along each axis. Pixels
    are numbered in order. The number after the last stands for every pixel outside the image.
    """

    shape: tuple[int, ...]
    taps: int
    stride: int
    tile: int

    @property
    def axes(self) -> int:
        return len(self.shape) - 1

    @property
    def result_shape(self) -> tuple[int, ...]:
        return (self.shape[0], *(-(-size // self.stride) for size in self.shape[1:]))

    @property
    def count(self) -> int:
        return self.shape[0] * math.prod(self._counts)

    @property
    def _counts(self) -> list[int]:
        return [-(-size // self.tile) for size in self.result_shape[1:]]

    def pieces(self, most_tiles: int) -> list[tuple[Indices, Indices]]:
        """The inputs and the outputs, each as [pixel, tile], of runs of tiles of one length."""
        runs = -(-self.count // most_tiles)
        length = -(-self.count // runs)
        step = self.tile * self.stride
        window = step - self.stride + self.taps

        def split(shape: tuple[int, ...], window: int, step: int, before: int) -> Indices:
            tiles = np.full((runs * length, window**self.axes), math.prod(shape), np.int32)
            tiles[: self.count] = self._windows(shape, window, step, before)
            return tiles.reshape(runs, length, -1).swapaxes(1, 2).copy()

        sources = split(self.shape, window, step, self.taps // 2)
        return list(zip(sources, split(self.result_shape, self.tile, self.tile, 0), strict=True))

    def _windows(self, shape: tuple[int, ...], window: int, step: int, before: int) -> Indices:
        pixels = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        padded = np.pad(
            pixels, [(0, 0), *[(before, window)] * self.axes], constant_values=pixels.size
        )
        windows = sliding_window_view(padded, [1, *[window] * self.axes])
        chosen = windows[:, *(slice(0, count * step, step) for count in self._counts)]
        return chosen.reshape(self.count, -1)
