"""One CT frame in HU, and the check that its values really are HU."""

import numpy as np
from numpy.typing import NDArray

from models.regions import AIR_HU, Image, Mask
from service.imaging.errors import ImagingError
from service.imaging.frames import Frame, rescale
from service.imaging.padding import find_padding
from service.imaging.stacks import Stack

# HU with padding marked in place, so that a cached frame is one small array.
Marked = NDArray[np.int16] | NDArray[np.float32]
PADDING = -32768

_LOWEST_HU = -1024
_HIGHEST_HU = 32767
# A field of view this wide cannot be filled by lean tissue and bone alone.
_WIDE_MM = 300.0
_NOT_HU = "The pixel values are not HU"


def is_whole(frame: Frame) -> bool:
    """Whether the frame's HU are whole numbers, which take half the memory."""
    return all(value.is_integer() for value in rescale(frame.attributes))


def read_marked(frame: Frame) -> Marked:
    stored = frame.stored()
    hu = frame.rescaled(stored)
    padding = find_padding(frame, stored, hu)
    _check_scale(hu[::4, ::4], padding[::4, ::4], frame)
    np.clip(hu, _LOWEST_HU, _HIGHEST_HU, out=hu)
    np.copyto(hu, PADDING, where=padding)
    return hu.astype(np.int16) if is_whole(frame) else hu


def measured(marked: Marked) -> Mask:
    return np.asarray(marked != PADDING)


def as_hu(marked: Marked) -> Image:
    """A new array in which padding reads as air."""
    hu = marked.astype(np.float32, order="C")
    np.copyto(hu, AIR_HU, where=marked == PADDING)
    return hu


def _check_scale(image: Image, padding: Mask, frame: Frame) -> None:
    """Catch a lost intercept, a wrong sign, or a map that its header passes off as HU."""
    hu = image[~padding]
    if not len(hu):
        return
    # The ring around a full circle is 21% of an image. More fill than that has replaced air.
    has_air = np.mean(hu < -700) > 0.002 or np.mean(image < -700) > 0.3
    has_fat = np.mean((hu > -190) & (hu < -50)) > 0.1
    if has_air or has_fat:
        return
    width_mm = min(np.multiply(frame.layout.shape, frame.layout.spacing_mm))
    if width_mm >= _WIDE_MM or np.mean(hu > 700) > 0.5:
        raise ImagingError(f"{_NOT_HU}: the image shows neither air nor fat")


def check_pixels(stack: Stack) -> None:
    """Raise `ImagingError` unless a frame from the middle of a CT stack shows tissue in HU."""
    count = len(stack.frames)
    for index in dict.fromkeys((count // 2, count // 4, 3 * count // 4)):
        marked = read_marked(stack.frames[index])
        if np.mean((marked > -200) & (marked < 200)) > 0.002:
            return
    raise ImagingError(f"{_NOT_HU}, or the images are blank: they show no soft tissue")
