"""Finding the pixels that lie outside the reconstructed field of view."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from models.regions import Image, Mask
from service.imaging import tags
from service.imaging.frames import Frame
from service.imaging.pixels import Stored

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
            inside = np.zeros(stored.shape, np.uint8)
            cv2.fillConvexPoly(inside, _hull(~fill), 1)
            padding |= fill & (inside == 0)
        else:
            padding |= _ring(fill)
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
    right = mask.shape[1] - 1 - mask[:, ::-1].argmax(axis=1)[rows]
    points = np.column_stack([np.r_[left, right], np.r_[rows, rows]]).astype(np.int32)
    return np.asarray(cv2.convexHull(points), np.int32).reshape(-1, 2)


def _ring(fill: Mask) -> Mask:
    """The fill outside a circle. Air clipped to the same value inside the circle was measured."""
    rows, columns = fill.shape
    hull = _hull(~fill).astype(float)
    arc = hull[((hull > 0) & (hull < (columns - 1, rows - 1))).all(axis=1)]
    if len(arc) >= 12:
        terms = np.column_stack([2 * arc, np.ones(len(arc))])
        x, y, _ = np.linalg.lstsq(terms, (arc**2).sum(axis=1), rcond=None)[0]
        distances = np.hypot(*(arc - (x, y)).T)
        radius = float(np.median(distances))
        # A round body on a blank background has no air between itself and the fill, as a
        # circle that cuts the body has none, so only size can tell them apart.
        if radius > 0.33 * min(rows, columns) and np.abs(distances - radius).max() < _EDGE:
            return fill & _outside(
                fill.shape, round(2 * x) / 2, round(2 * y) / 2, round(radius - 1)
            )
    centre, radius = ((columns - 1) / 2, (rows - 1) / 2), max(rows, columns) / 2
    if fill[_outside(fill.shape, *centre, radius + _EDGE)].all():
        return fill & _outside(fill.shape, *centre, radius - _EDGE)
    return np.zeros_like(fill)


@lru_cache(maxsize=8)
def _outside(shape: tuple[int, int], x: float, y: float, radius: float) -> Mask:
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    return np.asarray((columns - x) ** 2 > radius**2 - (rows - y) ** 2)
