"""nnU-Net's sliding window: overlapping tiles, each weighted towards its centre."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from models.published.description import Tiled
from models.published.engine import Fold
from models.published.voxels import centred, middle
from models.regions import Image


def _starts(size: int, patch: int, step: float) -> list[int]:
    count = math.ceil((size - patch) / (patch * step)) + 1
    return [round(start) for start in np.linspace(0, size - patch, count)]


def _gaussian(patch: Sequence[int]) -> Image:
    lines = (np.exp(-0.5 * ((np.arange(size) - size // 2) / (size / 8)) ** 2) for size in patch)
    return np.asarray(reduce(np.multiply.outer, lines), np.float32)


def _mirrored_sum(tile: Image, fold: Fold, model: Tiled) -> Image:
    flips = [
        tuple(axis + 1 for axis in axes)
        for count in range(len(model.mirror) + 1)
        for axes in itertools.combinations(model.mirror, count)
    ]
    channels = np.broadcast_to(tile, (model.channels, *tile.shape))
    copies = np.stack([np.flip(channels, axes) for axes in flips])
    scores = itertools.chain.from_iterable(map(fold, np.split(copies, len(flips) // model.batch)))
    return reduce(np.add, map(np.flip, scores, flips))


def class_scores(image: Image, folds: Sequence[Fold], model: Tiled, classes: int) -> Image:
    """[class, *image.shape], averaged over tiles, mirror images and folds."""
    padded = centred(image, np.maximum(image.shape, model.patch).tolist())
    gaussian = _gaussian(model.patch)
    total = np.zeros((classes, *padded.shape), np.float32)
    weight = np.zeros(padded.shape, np.float32)
    starts = map(_starts, padded.shape, model.patch, itertools.repeat(model.tile_step))
    for corner in itertools.product(*starts):
        box = tuple(slice(at, at + size) for at, size in zip(corner, model.patch, strict=True))
        for fold in folds:
            for plane, scores in zip(total, _mirrored_sum(padded[box], fold, model), strict=True):
                plane[box] += scores * gaussian
            weight[box] += gaussian * 2 ** len(model.mirror)
    total /= weight
    return total[:, *middle(padded.shape, image.shape)]
