"""The spine, straightened along its canal, in which a network finds the vertebral bodies."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models.builtin.survey import Anatomy
from models.grid import PIXEL_MM
from models.regions import AIR_HU, Image, Mask, Values
from models.scan import Scan, every

STEP_MM = 2.0
_SHORTEST_MM = 60.0
# Both views have this many columns, so that they stack.
COLUMNS = 64
# From the front of the vertebral body to the spinous process, and 96 mm to each side.
_DEPTHS_MM = (np.arange(COLUMNS, dtype=np.float32) - 40) * PIXEL_MM
_OFFSETS_MM = np.arange(-COLUMNS, COLUMNS + 1, dtype=np.float32) * PIXEL_MM
# Sagittal bands lie on both sides of the midline, and show the body and its pedicles.
_BAND = np.digitize(np.abs(_OFFSETS_MM), (4, 9, 14, 21))
BANDS, SIDES = 4, 2
_BEHIND_THE_BODY = _DEPTHS_MM >= -9


@dataclass(frozen=True)
class Spine:
    """`hu` is [view, z, column] at the heights `z_mm`, which are STEP_MM apart.

    The sagittal bands come first, from front to back. The last two views are coronal projections
    of the brightest pixel, from the midline out to each side, which tell a rib from a transverse
    process. `scanned` is False at heights that fall in a gap between slices.
    """

    z_mm: Values
    hu: Image
    scanned: Mask


def canal_mm(anatomy: Anatomy, z_mm: Values) -> Values | None:
    """The canal's (x, y) from the image's corner at each height, or None if it was not seen."""
    seen = np.isfinite(anatomy.canal[:, 0])
    if seen.sum() < 3:
        return None
    track = np.pad(anatomy.canal[seen], ((2, 2), (0, 0)), mode="edge")
    track = np.median(sliding_window_view(track, 5, axis=0), axis=2)
    smooth = cv2.blur(track, (1, 3), borderType=cv2.BORDER_REPLICATE)
    pixels = np.column_stack([np.interp(z_mm, anatomy.z_mm[seen], axis) for axis in smooth.T])
    return np.asarray((pixels + 0.5) * PIXEL_MM)


def resample_z(rows: Image, from_mm: Values, to_mm: Values) -> Image:
    """Interpolate along the first axis."""
    at = np.interp(to_mm, from_mm, np.arange(len(from_mm)))
    below = at.astype(int)
    above = np.minimum(below + 1, len(from_mm) - 1)
    share = (at - below).reshape(-1, *[1] * (rows.ndim - 1))
    return np.asarray(rows[below] * (1 - share) + rows[above] * share, np.float32)


def _views(patch: Image) -> Image:
    """One slice's row of each view, from its [offset, depth] patch around the canal."""
    sagittal = [patch[band == _BAND].mean(axis=0) for band in range(BANDS)]
    # Blurred first, or the brightest pixel would be noise.
    coronal = cv2.blur(patch, (2, 3))[:, _BEHIND_THE_BODY].max(axis=1)
    return np.array([*sagittal, coronal[COLUMNS - 1 :: -1], coronal[COLUMNS + 1 :]], np.float32)


def straighten(scan: Scan, anatomy: Anatomy, low_mm: float, high_mm: float) -> Spine | None:
    """The spine between two heights, or None if the canal was not seen."""
    indices = [i for i in every(scan.z_mm, STEP_MM) if low_mm <= scan.z_mm[i] <= high_mm]
    z_mm = scan.z_mm[indices]
    centres = canal_mm(anatomy, z_mm)
    if centres is None or np.ptp(z_mm if indices else 0) < _SHORTEST_MM:
        return None
    row_mm, column_mm = scan.spacing_mm
    scan.prefetch(indices)
    views = []
    for index, (x, y) in zip(indices, centres, strict=True):
        columns, rows = np.meshgrid(
            np.float32((x + _OFFSETS_MM) / column_mm - 0.5),
            np.float32((y + _DEPTHS_MM) / row_mm - 0.5),
            indexing="ij",
        )
        patch = cv2.remap(scan.slice(index), columns, rows, cv2.INTER_LINEAR, borderValue=(AIR_HU,))
        views.append(_views(np.clip(patch, -150, 900).astype(np.float32)))
    even = np.arange(z_mm[0], z_mm[-1] + STEP_MM / 2, STEP_MM)
    hu = resample_z(np.array(views), z_mm, even).transpose(1, 0, 2)
    return Spine(even, hu, np.abs(even[:, None] - z_mm).min(axis=1) < 6)
