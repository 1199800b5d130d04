"""Finding the pixels that lie outside the reconstructed field of view."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from models.regions import Image, Mask
from service.imaging import tags
from service.imaging.codecs import Stored
from service.imaging.frames import Frame

# A fill value outside this range cannot be mistaken for air or tissue.
_MEASURABLE_HU = (-1100, 3071)
# How far the edge of a reconstruction circle strays from a true circle, in pixels.
_EDGE = 2.0


def find_padding(frame: Frame, stored: Stored, hu: Image) -> Mask:
    """Tagged padding, and the constant ring that scanners put around their circle untagged.

    A fill value that air or tissue can also have counts only around the image, never within it.
    """
    padding = np.zeros(stored.shape, bool)
    tagged = _tagged(frame, stored)
    for fill, is_tagged in ((tagged, True), (_corner_fill(stored), False)):
        if fill is None or not fill.any():
            continue
        if fill.all() or not _MEASURABLE_HU[0] <= hu.flat[fill.argmax()] <= _MEASURABLE_HU[1]:
            padding |= fill
        elif is_tagged:
            padding |= fill & _beyond(_hull(~fill), fill.shape)
        else:
            padding |= fill & _beyond_field(fill)
    return padding


def _tagged(frame: Frame, stored: Stored) -> Mask | None:
    value = tags.integer(frame.attributes, "PixelPaddingValue")
    if value is None:
        return None
    limit = tags.integer(frame.attributes, "PixelPaddingRangeLimit")
    # The tag is often written with the wrong sign: 63536 for -2000.
    ends = np.array([value, value if limit is None else limit]).astype(stored.dtype)
    return np.asarray((stored >= ends.min()) & (stored <= ends.max()))


def _corner_fill(stored: Stored) -> Mask | None:
    """The pixels that equal a corner which holds one value only."""
    for corner in (stored[:3, :3], stored[:3, -3:], stored[-3:, :3], stored[-3:, -3:]):
        if corner.min() == corner.max():
            return np.asarray(stored == corner[0, 0])
    return None


def _hull(mask: Mask) -> NDArray[np.int32]:
    """The corners of the convex hull, as (column, row)."""
    rows = np.flatnonzero(mask.any(axis=1))
    left = mask.argmax(axis=1)[rows]
    right = mask.shape[1] - 1 - cv2.flip(mask.view(np.uint8), 1).view(bool).argmax(axis=1)[rows]
    points = np.column_stack([np.r_[left, right], np.r_[rows, rows]]).astype(np.int32)
    return np.asarray(cv2.convexHull(points), np.int32).reshape(-1, 2)


def _beyond(hull: NDArray[np.int32], shape: tuple[int, ...]) -> Mask:
    inside = np.zeros(shape, np.uint8)
    cv2.fillConvexPoly(inside, hull, 1)
    return np.asarray(inside == 0)


def _beyond_field(fill: Mask) -> Mask:
    """Where an untagged fill is padding, and not air that is clipped or free of noise.

    A field of view is convex, and either runs to the edges of the image or is a large circle.
    The outline of a body on a blank background is neither.
    """
    hull = _hull(~fill)
    size = np.array(fill.shape[::-1])
    margins = np.r_[hull.min(axis=0) / size, (size - 1 - hull.max(axis=0)) / size]
    if np.sum(margins < 0.02) >= 3 or _is_large_circle(hull, size):
        return _beyond(hull, fill.shape)
    near_or_beyond, well_beyond = _inscribed_circle(*fill.shape)
    return np.asarray(near_or_beyond & (not (well_beyond & ~fill).any()))


@lru_cache(maxsize=4)
def _inscribed_circle(rows: int, columns: int) -> tuple[Mask, Mask]:
    """The pixels that may lie outside it, and those that surely do."""
    y, x = np.ogrid[:rows, :columns]
    beyond = np.hypot(x - (columns - 1) / 2, y - (rows - 1) / 2) - max(rows, columns) / 2
    return beyond > -_EDGE, beyond > _EDGE


def _is_large_circle(hull: NDArray[np.int32], size: NDArray[np.int_]) -> bool:
    arc = hull[((hull > 0) & (hull < size - 1)).all(axis=1)].astype(float)
    if len(arc) < 12:
        return False
    terms = np.column_stack([2 * arc, np.ones(len(arc))])
    centre = np.linalg.lstsq(terms, (arc**2).sum(axis=1), rcond=None)[0][:2]
    radii = np.hypot(*(arc - centre).T)
    return bool(radii.min() > 0.3 * size.min() and np.ptp(radii) < 0.03 * radii.min())
