"""Run the stored folds of the 3D ResNet-10 on a CPU, layer by layer and piece by piece.

A layer is compiled once, for one piece, and takes its weights as an input. So the folds share the
compiled layers and their memory, each core works on a piece that fits its cache, and the padding
around a scan can be left out of the first layer, which is the dearest. A layer keeps the array
that it returns, and overwrites it in its next call.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from models.published.tiling import Indices
from models.published.winograd import Convolution, reshape
from models.regions import Image
from models.runtime import Network, openvino, ops
from models.threads import side_by_side

# How many planes of the first layer a thread makes in a row.
_RUN = 6
# Of one layer, after Winograd's transform. Five folds keep theirs in memory.
_MOST_WEIGHT_BYTES = 2**24


def _kernel(output: Any, *inputs: Any) -> Network:
    return Network(openvino.Model([output], list(inputs)), side_by_side=True)


def _floats(*shape: int) -> Any:
    return ops.parameter(list(shape), np.float32)


def _pixels(shape: Sequence[int], channels: int) -> Image:
    """[pixel, channel], with a spare last row that takes what tiles write outside the image."""
    return np.empty((math.prod(shape) + 1, channels), np.float32)


def _pooled_shape(shape: Sequence[int], stride: int) -> list[int]:
    return [-(-size // (2 * stride)) for size in shape]


@lru_cache(1)
def _pooled_planes(rows: int, columns: int, filters: int, taps: int, stride: int) -> Network:
    """Two output planes of the stem, pooled within each. The planes that one reads are channels.

    Pooling commutes with the bias and the ReLU, so it comes first and leaves them less to do.
    """
    planes, weights = _floats(2, taps, rows, columns), _floats(filters, taps, taps, taps)
    pads = [taps // 2] * 2
    x = ops.convolution(planes, weights, [stride] * 2, pads, pads, [1, 1])
    x = ops.max_pool(x, [2, 2], [1, 1], [1, 1], [1, 1], [3, 3]).output(0)
    x = ops.add(ops.transpose(x, np.array([0, 2, 3, 1])), bias := _floats(filters))
    return _kernel(ops.relu(x), planes, weights, bias)


class _Stem:
    """The first convolution, its ReLU, and the pooling of three with a stride of two."""

    def __init__(self, shape: Sequence[int], filters: int, taps: int, stride: int) -> None:
        self._taps, self._stride = taps, stride
        self._shape = _pooled_shape(shape, stride)
        self._result = _pixels(self._shape, filters)

    def _occupied(self, volume: Image) -> Iterator[slice]:
        """Along each axis, the outputs that may see more than zeros, and so more than the bias."""
        step, reach = 2 * self._stride, self._taps // 2 + self._stride
        filled = volume != 0
        for others in ((1, 2), (0, 2), (0, 1)):
            line = filled.any(axis=others)
            first, end = int(line.argmax()), len(line) - int(line[::-1].argmax())
            yield slice(max(first - reach, 0) // step, -(-min(end + reach, len(line)) // step))

    def __call__(self, volume: Image, kernel: Image, bias: Image) -> Image:
        """[plane, row, column] to [pixel, filter]."""
        taps, stride, step = self._taps, self._stride, 2 * self._stride
        box = list(self._occupied(volume))
        part = volume[*(slice(one.start * step, one.stop * step) for one in box)]
        pooled = _pooled_planes(*part.shape[1:], len(bias), taps, stride)
        blank = np.zeros(part.shape[1:], np.float32)
        self._result[:] = np.maximum(bias, 0)
        planes = self._result[:-1].reshape(*self._shape, -1)[*box]

        def around(centre: int) -> list[Image]:
            near = range(centre - taps // 2, centre + taps // 2 + 1)
            return [part[at] if 0 <= at < len(part) else blank for at in near]

        def fill(start: int) -> Image:
            """Pool across a run of planes. Its last plane counts in the next run too."""
            before: Image = np.zeros_like(planes[0])
            for at in range(len(planes))[start : start + _RUN]:
                centres = at * step, at * step + stride
                pair = pooled(np.array(list(map(around, centres))), kernel, bias)
                second = pair[1 if centres[1] < len(part) else 0]
                np.maximum(np.maximum(pair[0], second), before, out=planes[at])
                before = second
            return before

        lasts = list(side_by_side(fill, range(0, len(planes), _RUN)))
        for first, before in zip(planes[_RUN::_RUN], lasts, strict=False):
            np.maximum(first, before, out=first)
        return self._result


class _Layer:
    """A convolution with its bias, on [pixel, channel]. It may rectify, and add to a shortcut."""

    def __init__(self, plan: Convolution, weights: tuple[int, ...], adds: bool, relu: bool) -> None:
        self._pieces = plan.pieces()
        filters = plan.filters
        self._result = None if adds else _pixels(plan.tiling.result_shape, filters)
        sources, targets = (ops.parameter(list(one.shape), np.int32) for one in self._pieces[0])
        # Large inputs get an open size, or each request would allocate and clear them.
        x, matrices = _floats(-1, plan.channels), _floats(-1, *weights[1:])
        inputs = [sources, targets, matrices, bias := _floats(filters), x]
        y = ops.add(plan.of_piece(x, sources, matrices), bias)
        if adds:
            inputs.append(shortcut := _floats(-1, filters))
            y = ops.add(y, ops.gather(shortcut, reshape(targets, -1), 0))
        self._kernel = _kernel(ops.relu(y) if relu else y, *inputs)

    def __call__(self, weights: Image, bias: Image, *images: Image) -> Image:
        """`images` are the input and any shortcut, which is then overwritten with the result."""
        result = images[-1] if self._result is None else self._result
        inputs = [weights, bias, *(one[:-1] for one in images)]

        def fill(piece: tuple[Indices, Indices]) -> None:
            result[piece[1].ravel()] = self._kernel(*piece, *inputs)

        list(side_by_side(fill, self._pieces))
        return result


@dataclass(frozen=True)
class _Step:
    """One fold's convolution, with its weights as `_Layer` takes them."""

    plan: Convolution
    weights: Image
    bias: Image


@dataclass(frozen=True)
class _Fold:
    """A block is two steps, and a third for its shortcut if it halves the size."""

    stride: int
    stem: tuple[Image, Image]
    blocks: Sequence[Sequence[_Step]]
    head: tuple[Image, Image]


def _stored(path: Path) -> tuple[list[Image], list[int]]:
    """The arrays in the order that `resnet.trace` wrote them, and each convolution's stride."""
    named = {
        one.get_friendly_name(): one for one in openvino.Core().read_model(path).get_ordered_ops()
    }
    ours = (name for name in named if name.startswith("habitus/"))
    nodes = [named[name] for name in sorted(ours, key=lambda one: (int(one.split("/")[2]), one))]
    return (
        [one.get_data() for one in nodes if one.get_type_name() == "Constant"],
        [one.get_strides()[0] for one in nodes if one.get_type_name() == "Convolution"],
    )


def _read(path: Path, shape: Sequence[int]) -> _Fold:
    (kernel, bias, *arrays, matrix, offset), (stride, *strides) = _stored(path)
    rest = zip(arrays[::2], arrays[1::2], strides, strict=True)

    def step(grid: tuple[int, ...], kernel: Image, bias: Image, stride: int) -> _Step:
        plan = Convolution.planned(grid, kernel, stride, _MOST_WEIGHT_BYTES)
        return _Step(plan, plan.weights(kernel), bias.copy())

    blocks, before = [], (1, *_pooled_shape(shape, stride))
    for first in rest:
        block = [step(before, *first)]
        after = block[0].plan.tiling.result_shape
        block.append(step(after, *next(rest)))
        if block[0].plan.tiling.stride > 1:
            block.append(step(before, *next(rest)))
        blocks.append(block)
        before = after
    return _Fold(stride, (kernel[:, 0].copy(), bias.copy()), blocks, (matrix.copy(), offset.copy()))


def folds(paths: Sequence[Path], shape: Sequence[int]) -> list[Callable[[Image], Image]]:
    """Each maps [1, 1, *shape] to [1, output], as its ONNX file does. Calls take turns."""
    stem, layer, turn = cache(partial(_Stem, shape)), cache(_Layer), threading.Lock()

    def convolve(step: _Step, *images: Image, relu: bool = True) -> Image:
        compiled = layer(step.plan, step.weights.shape, adds=len(images) == 2, relu=relu)
        return compiled(step.weights, step.bias, *images)

    def run(fold: _Fold, batch: Image) -> Image:
        (kernel, bias), (matrix, offset) = fold.stem, fold.head
        with turn:
            x = stem(len(kernel), kernel.shape[-1], fold.stride)(batch[0, 0], kernel, bias)
            for one, two, *halving in fold.blocks:
                shortcut = convolve(halving[0], x, relu=False) if halving else x
                x = convolve(two, convolve(one, x), shortcut)
            return np.asarray(x[:-1].mean(axis=0, keepdims=True) @ matrix + offset)

    return [partial(run, _read(path, shape)) for path in paths]
