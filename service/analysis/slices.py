"""A stack as the body-stats model reads it, or why it cannot."""

import numpy as np

from models.builtin.domain import LEAST_TRUNK_MM
from models.published.voxels import Slices
from models.regions import Image, Values
from service.imaging.stacks import Stack
from service.imaging.volume import Volume

_THINNEST_MM = 40.0
_MOST_MISSING = 0.1


def unfit(stack: Stack) -> str | None:
    """Why the stack is no volume to estimate from."""
    layout, depth_mm = stack.layout, float(np.ptp(stack.positions_mm))
    sides_mm = np.array([depth_mm, *np.multiply(layout.shape, layout.spacing_mm)])
    if sides_mm.min() < _THINNEST_MM:
        return f"Too little coverage: the stack is thinner than {_THINNEST_MM:.0f} mm"
    if sides_mm @ np.abs(_directions(stack)[:, 2]) < LEAST_TRUNK_MM:
        return f"Too little coverage: the scan is shorter than {LEAST_TRUNK_MM:.0f} mm"
    if stack.coverage_mm < (1 - _MOST_MISSING) * depth_mm:
        return "Too many slices are missing"
    return None


def _directions(stack: Stack) -> Values:
    steps = np.array([stack.layout.normal, stack.layout.down_mm, stack.layout.across_mm])
    return np.asarray(steps / np.linalg.norm(steps, axis=1, keepdims=True))


def slices_of(stack: Stack, volume: Volume | None = None) -> Slices:
    """The images as stored, padding included, as in training. A tilted CT is straightened."""
    if volume and volume.resampled:
        return Slices.of(volume)

    def read(index: int) -> Image:
        frame = stack.frames[index]
        return frame.rescaled(frame.stored())

    row_mm, column_mm = stack.layout.spacing_mm
    return Slices(read, stack.positions_mm, (row_mm, column_mm), _directions(stack))
