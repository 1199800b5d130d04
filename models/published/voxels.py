"""A stack of slices as TotalSegmentator's 3D networks see it. Training prepares scans alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from models.published.description import Intensity
from models.regions import Image, Values
from models.scan import Scan
from models.threads import side_by_side

_LPS_TO_RAS = np.array([-1.0, -1.0, 1.0])
# How many new slices a thread makes in a row, from old ones that neighbours share.
_RUN = 32


@dataclass(frozen=True)
class Slices:
    """Two or more parallel images of any modality and orientation, read only when asked for.

    The rows of `directions` are the unit vectors, in LPS, along which the slice, the row and the
    column number grow. `positions_mm` ascends along the first.
    """

    read: Callable[[int], Image]
    positions_mm: Values
    spacing_mm: tuple[float, float]
    directions: Values

    @classmethod
    def of(cls, scan: Scan, indices: range | None = None) -> "Slices":
        chosen = indices or range(len(scan.z_mm))
        return cls(
            lambda at: scan.slice(chosen[at]), scan.z_mm[chosen], scan.spacing_mm, np.eye(3)[::-1]
        )


def _taps(positions: Values, spacing_mm: float, new_mm: float) -> tuple[NDArray[np.intp], Image]:
    """For each new sample, the old one below it and the share of the one above.

    The first and last samples stay where they are, as with `scipy.ndimage.zoom`. NIfTI holds a
    spacing in single precision, which decides how a count that ends in a half is rounded.
    """
    count = max(round(len(positions) * float(np.float32(spacing_mm)) / new_mm), 1)
    wanted = np.linspace(positions[0], positions[-1], count)
    exact = np.interp(wanted, positions, np.arange(len(positions)))
    below = np.minimum(exact.astype(np.intp), len(positions) - 2)
    return below, (exact - below).astype(np.float32)


def _mix(low: Image, high: Image, share: Image) -> Image:
    return low + (high - low) * share


def _ras_axes(directions: Values) -> list[tuple[int, int]]:
    """The axis closest to right, anterior and superior, each with -1 if it runs the other way."""
    cosines = directions * _LPS_TO_RAS
    left = np.abs(cosines)
    order = [0, 0, 0]
    for _ in order:
        axis, world = divmod(int(left.argmax()), 3)
        order[world] = axis
        left[axis] = left[:, world] = -1
    return [(axis, -1 if cosines[axis, world] < 0 else 1) for world, axis in enumerate(order)]


def resample(slices: Slices, spacing_mm: float, within: Sequence[int] | None = None) -> Image:
    """Linear interpolation to cubic voxels in RAS, with two slices in memory for each thread.

    What `centred` would crop to fit `within` is left out, and its slices are not read.
    """
    positions_mm, axes = slices.positions_mm, _ras_axes(slices.directions)
    taps = [_taps(positions_mm, float(np.diff(positions_mm).mean()), spacing_mm)]
    for count, old_mm in zip(slices.read(0).shape, slices.spacing_mm, strict=True):
        taps.append(_taps(np.arange(count, dtype=float), old_mm, spacing_mm))
    for (axis, step), most in zip(axes, within or (), strict=False):
        low, share = taps[axis]
        [kept] = middle(low.shape, [min(len(low), most)])
        taps[axis] = low[::step][kept][::step], share[::step][kept][::step]
    (below, shares), (rows, down), (columns, across) = taps

    def plane(index: int) -> Image:
        image = slices.read(index)
        image = _mix(image[rows], image[rows + 1], down[:, None])
        return _mix(image.take(columns, 1), image.take(columns + 1, 1), across)

    array = np.empty((len(below), len(rows), len(columns)), np.float32)

    def fill(start: int) -> None:
        recent = lru_cache(2)(plane)
        for at in range(len(array))[start : start + _RUN]:
            array[at] = _mix(recent(int(below[at])), recent(int(below[at]) + 1), shares[at])

    list(side_by_side(fill, range(0, len(array), _RUN)))
    order, steps = zip(*axes, strict=True)
    return array.transpose(order)[*(slice(None, None, step) for step in steps)]


def normalise(array: Image, intensity: Intensity) -> Image:
    array = np.asarray(np.clip(array, *intensity.clip or (-np.inf, np.inf)), np.float32)
    if intensity.per_scan is None:
        array -= np.float32(intensity.mean)
        array /= np.float32(intensity.std)
        return array
    counted = array != 0 if intensity.per_scan == "nonzero" else np.ones(array.shape, bool)
    values = array[counted]
    if not values.size:
        return array
    return np.where(counted, (array - values.mean()) / (values.std() or np.float32(1)), array)


def centred(array: Image, shape: Sequence[int]) -> Image:
    """Crop, or pad with zeros, about the centre. An odd voxel goes to the far side."""
    result = np.zeros(shape, np.float32)
    common = np.minimum(array.shape, shape)
    result[middle(shape, common.tolist())] = array[middle(array.shape, common.tolist())]
    return result


def middle(shape: Sequence[int], part: Sequence[int]) -> tuple[slice, ...]:
    return tuple(
        slice((size - n) // 2, (size - n) // 2 + n) for size, n in zip(shape, part, strict=True)
    )
