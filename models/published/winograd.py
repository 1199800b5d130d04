"""Convolutions as matrix products in OpenVINO, by Winograd's algorithm where that pays.

Along each axis, F(4, 3) gives four outputs for six multiplications in place of twelve. The result
is the same up to rounding. OpenVINO's own kernels do not do this in single precision. Tiles go
through a few at a time, since the transforms are only cheap within the processor's cache.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np

from models.published.tiling import Indices, Tiling
from models.regions import Image, Values
from models.runtime import ops

_TAPS = 3
_FINITE_POINTS = (0, 1, -1, 2, -2)
# With fewer channels, the transforms cost what they save.
_LEAST_CHANNELS = 64
# The weights grow with the points, and stay in memory.
_MOST_WEIGHT_BYTES = 40 * 2**20
_PIECE_BYTES = 3 * 2**20
# A rewritten graph has nodes for each piece, and many are slow to compile.
_MOST_PIECES = 24


@cache
def _toom_cook(tile: int) -> tuple[Image, ...]:
    """The matrices from a window to the points, from a kernel to them, and from them to a tile."""
    points = np.array(_FINITE_POINTS[: tile + 1], float)

    def powers(count: int) -> Values:
        """The last point is infinity."""
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    # The divisions move to the kernel's side, so that the other two matrices hold whole numbers.
    divisors = np.append((points[:, None] - points + np.eye(tile + 1)).prod(axis=1), 1)[:, None]
    to_points = np.rint(np.linalg.inv(powers(tile + 2)).T * divisors)
    matrices = to_points, powers(_TAPS) / divisors, powers(tile).T
    return tuple(np.ascontiguousarray(one, np.float32) for one in matrices)


def reshape(x: Any, *shape: int) -> Any:
    return ops.reshape(x, np.array(shape), special_zero=False)


def _along_each_axis(matrix: Image, x: Any, axes: int) -> Any:
    """Two axes go in one product, which is more arithmetic but one pass less through memory."""
    x = ops.matmul(np.kron(matrix, matrix), reshape(x, 1, matrix.shape[1] ** 2, -1), False, False)
    if axes == 3:
        x = ops.matmul(matrix, reshape(x, len(matrix) ** 2, matrix.shape[1], -1), False, False)
    return x


@dataclass(frozen=True)
class Convolution:
    """One in 2D or 3D, on images that are held as [pixel, channel]. A tile of 1 is plain."""

    tiling: Tiling
    channels: int
    filters: int

    @classmethod
    def planned(
        cls,
        shape: tuple[int, ...],
        kernel: Image,
        stride: int,
        most_bytes: int = _MOST_WEIGHT_BYTES,
    ) -> "Convolution":
        """With the largest tile that pays. `shape` is the input's [sample, *axes]."""
        filters, channels, *taps = kernel.shape
        plain = Tiling(shape, taps[0], stride, tile=1)
        if stride == 1 and set(taps) == {_TAPS} and channels >= _LEAST_CHANNELS:
            for tile in (4, 3, 2):
                tiling, points = replace(plain, tile=tile), (tile + 2) ** plain.axes
                # Larger weights only pay if many tiles share them.
                if tiling.count > points and points * channels * filters * 4 <= most_bytes:
                    return cls(tiling, channels, filters)
        return cls(plain, channels, filters)

    @property
    def plain(self) -> bool:
        return self.tiling.tile == 1

    def weights(self, kernel: Image) -> Image:
        """From [filter, channel, *taps] to [point, filter, input]."""
        kernel = kernel.reshape(self.filters, self.channels, -1)
        if self.plain:
            return kernel.swapaxes(1, 2).copy().reshape(1, self.filters, -1)
        spread = reduce(np.kron, [_toom_cook(self.tiling.tile)[1]] * self.tiling.axes)
        return np.tensordot(spread, kernel, (1, 2))

    def pieces(self, least_tiles: int = 1) -> list[tuple[Indices, Indices]]:
        """As `Tiling.pieces`, each small enough for the cache but worth reading the weights for."""
        window = (self.tiling.tile + self.tiling.taps - 1) ** self.tiling.axes
        fitting = _PIECE_BYTES // (4 * window * self.channels)
        return self.tiling.pieces(max(fitting, self.filters // 4, least_tiles))

    def of_piece(self, pixels: Any, sources: Any, weights: Any) -> Any:
        """The graph for one piece. Its rows are the piece's outputs, flattened.

        Gather reads a pixel that is out of range as 0, which makes the padding.
        """
        window, tiles = sources.get_output_shape(0)
        if self.plain:
            x = ops.gather(pixels, ops.transpose(sources, np.array([1, 0])), 0)
            x = ops.matmul(reshape(x, 1, tiles, -1), weights, False, True)
        else:
            to_points, _, from_points = _toom_cook(self.tiling.tile)
            x = _along_each_axis(to_points, ops.gather(pixels, sources, 0), self.tiling.axes)
            x = ops.matmul(reshape(x, window, tiles, -1), weights, False, True)
            x = _along_each_axis(from_points, x, self.tiling.axes)
        return reshape(x, -1, self.filters)


def _in_pieces(plan: Convolution, x: Any, kernel: Image) -> Any:
    axes, shape = plan.tiling.axes, plan.tiling.shape
    weights = ops.constant(plan.weights(kernel), shared_memory=True)
    pieces = plan.pieces(math.ceil(plan.tiling.count / _MOST_PIECES))
    x = reshape(ops.transpose(x, np.array([0, *range(2, axes + 2), 1])), -1, plan.channels)
    x = ops.concat([plan.of_piece(x, ops.constant(one), weights) for one, _ in pieces], 0)
    rows = np.unique([targets for _, targets in pieces], return_index=True)[1]
    x = ops.gather(x, rows[: math.prod(shape)].reshape(shape).astype(np.int32), 0)
    x = ops.transpose(x, np.array([0, axes + 1, *range(1, axes + 1)]))
    # This changes no value, but makes OpenVINO keep the channels last and drop the transposes.
    ones, zeros = [1] * axes, [0] * axes
    identity = np.ones((plan.filters, 1, 1, *ones), np.float32)
    return ops.group_convolution(x, identity, ones, zeros, zeros, ones)


def rewrite(model: Any) -> None:
    """Change one of our own graphs, whose shapes are fixed and whose padding keeps the size."""
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Convolution":
            batch, _, *sizes = node.get_input_shape(0)
            kernel = node.input_value(1).get_node().get_data()
            plan = Convolution.planned((batch, *sizes), kernel, max(node.get_strides()))
            if not plan.plain:
                node.output(0).replace(_in_pieces(plan, node.input_value(0), kernel).output(0))
