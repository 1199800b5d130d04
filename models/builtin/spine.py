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
# Columns run from the front of the vertebral body to the spinous process.
_DEPTHS_MM = np.arange(-63, 33, PIXEL_MM, dtype=np.float32)
_OFFSETS_MM = np.arange(-72, 73, PIXEL_MM, dtype=np.float32)
# Bands lie on both sides of the midline. The inner ones are averaged and show the body and its
# pedicles. The outer ones take the brightest pixel, which tells a rib from a transverse process.
_BAND = np.digitize(np.abs(_OFFSETS_MM), (4, 9, 14, 21, 33, 48))
_INNER_BANDS = 4
BANDS = int(_BAND.max()) + 1


@dataclass(frozen=True)
class Spine:
    """`hu` is [band, z, depth] at the heights `z_mm`, which are STEP_MM apart.

    `scanned` is False at heights that fall in a gap between slices.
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


def straighten(scan: Scan, anatomy: Anatomy, low_mm: float, high_mm: float) -> Spine | None:
    """The spine between two heights, or None if the canal was not seen."""
    indices = [i for i in every(scan.z_mm, STEP_MM) if low_mm <= scan.z_mm[i] <= high_mm]
    z_mm = scan.z_mm[indices]
    centres = canal_mm(anatomy, z_mm)
    if centres is None or np.ptp(z_mm if indices else 0) < _SHORTEST_MM:
        return None
    row_mm, column_mm = scan.spacing_mm
    scan.prefetch(indices)
    patches = []
    for index, (x, y) in zip(indices, centres, strict=True):
        columns, rows = np.meshgrid(
            np.float32((x + _OFFSETS_MM) / column_mm - 0.5),
            np.float32((y + _DEPTHS_MM) / row_mm - 0.5),
            indexing="ij",
        )
        patch = cv2.remap(scan.slice(index), columns, rows, cv2.INTER_LINEAR, borderValue=(AIR_HU,))
        patches.append(np.clip(patch, -150, 900))
    tube = np.array(patches)
    bands = [
        (np.mean if band < _INNER_BANDS else np.max)(tube[:, band == _BAND], axis=1)
        for band in range(BANDS)
    ]
    even = np.arange(z_mm[0], z_mm[-1] + STEP_MM / 2, STEP_MM)
    hu = resample_z(np.stack(bands, axis=1), z_mm, even).transpose(1, 0, 2)
    return Spine(even, hu, np.abs(even[:, None] - z_mm).min(axis=1) < 6)
