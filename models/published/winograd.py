"""Rewrite a graph's wide 3x3 and 3x3x3 convolutions by Winograd's F(4, 3).

Along each axis, six multiplications give four outputs in place of twelve. The result is the same
up to rounding. OpenVINO's own kernels do not do this in single precision.
"""

from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.runtime import openvino  # type: ignore[attr-defined]

ops = openvino.opset13

# Toom-Cook at 0, 1, -1, 2, -2 and infinity.
_TO_POINTS = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.float32,
)
_KERNEL_TO_POINTS = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
).astype(np.float32)
_FROM_POINTS = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32
)
_TILE, _POINTS = _FROM_POINTS.shape
# With fewer channels, the transforms cost what they save.
_LEAST_CHANNELS = 64


def _tiles(batch: int, sizes: list[int]) -> list[int]:
    return [batch, *(-(-size // _TILE) for size in sizes)]


def _suits(node: Any) -> bool:
    if node.get_type_name() != "Convolution":
        return False
    batch, channels, *sizes = node.get_input_shape(0)
    plain = set(node.get_strides()) == {1} and set(list(node.get_input_shape(1))[2:]) == {3}
    # The weights grow with the points, which only pays if many tiles share them.
    shared = np.prod(_tiles(batch, sizes)) >= _POINTS ** len(sizes)
    return bool(plain and shared and channels >= _LEAST_CHANNELS)


def _sources(batch: int, sizes: list[int]) -> NDArray[np.int32]:
    """The pixel under each [*point, *tile]. Padding is out of range, which Gather reads as 0."""
    count, axes = batch * int(np.prod(sizes)), len(sizes)
    tiles = _tiles(batch, sizes)[1:]
    pads = [(1, n * _TILE - size + 1) for n, size in zip(tiles, sizes, strict=True)]
    pixels = np.arange(count, dtype=np.int32).reshape(batch, *sizes)
    padded = np.pad(pixels, [(0, 0), *pads], constant_values=count)
    windows = np.lib.stride_tricks.sliding_window_view(padded, [1, *[_POINTS] * axes])
    every_tile = windows[:, *[slice(None, None, _TILE)] * axes]
    return every_tile.reshape(-1, _POINTS**axes).T.ravel()


def _places(batch: int, sizes: list[int]) -> NDArray[np.int32]:
    """Where each pixel is among the [*output, *tile]."""
    sample, *pixel = np.indices((batch, *sizes), sparse=True)
    tile, within = zip(*(np.divmod(at, _TILE) for at in pixel), strict=True)
    shape = [_TILE] * len(sizes) + _tiles(batch, sizes)
    return np.ravel_multi_index((*within, sample, *tile), shape).astype(np.int32)


def _reshape(x: Any, *shape: int) -> Any:
    return ops.reshape(x, np.array(shape), special_zero=False)


def _along_each_axis(matrix: NDArray[np.float32], x: Any, axes: int) -> Any:
    for axis in range(axes):
        x = ops.matmul(matrix, _reshape(x, len(matrix) ** axis, _POINTS, -1), False, False)
    return x


def _convolution(node: Any) -> Any:
    batch, channels, *sizes = node.get_input_shape(0)
    axes, kernel = len(sizes), node.input_value(1).get_node().get_data()
    spread = reduce(np.kron, [_KERNEL_TO_POINTS] * axes) @ kernel.reshape(-1, 3**axes).T
    weights = ops.constant(spread.reshape(-1, len(kernel), channels), shared_memory=True)

    x = ops.transpose(node.input_value(0), np.array([0, *range(2, axes + 2), 1]))
    x = ops.gather(_reshape(x, -1, channels), _sources(batch, sizes), 0)
    x = _along_each_axis(_TO_POINTS, x, axes)
    x = ops.matmul(_reshape(x, _POINTS**axes, -1, channels), weights, False, True)
    x = _along_each_axis(_FROM_POINTS, x, axes)
    x = ops.gather(_reshape(x, -1, len(kernel)), _places(batch, sizes), 0)
    return ops.transpose(x, np.array([0, axes + 1, *range(1, axes + 1)]))


def rewritten(path: Path) -> Any:
    """One of our own graphs, whose shapes are fixed and whose padding keeps the size."""
    model = openvino.Core().read_model(path)
    for node in filter(_suits, model.get_ordered_ops()):
        node.output(0).replace(_convolution(node).output(0))
    return model
