"""The grids that the built-in networks see, shared by training and inference."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from models.regions import Image, Labels, Region

PIXEL_MM = 1.5
OUTLINE_PIXEL_MM = 4.0
OUTLINE_SHAPE = (96, 120)
_ONE_HOT = np.eye(len(Region), dtype=np.float32)[:, Region.SUBCUTANEOUS : Region.ARM].copy()


def to_grid(hu: Image, spacing_mm: tuple[float, float]) -> Image:
    """Resample a slice to PIXEL_MM, keeping its outer edges where they are."""
    rows, columns = (
        max(1, round(n * mm / PIXEL_MM)) for n, mm in zip(hu.shape, spacing_mm, strict=True)
    )
    method = cv2.INTER_AREA if max(spacing_mm) <= PIXEL_MM else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(hu, (columns, rows), interpolation=method), np.float32)


def trunk_centre(regions: Labels) -> NDArray[np.float64]:
    """The (x, y) centre of the body without its arms and subcutaneous fat."""
    core = (regions > Region.SUBCUTANEOUS) & (regions != Region.ARM)
    moments = cv2.moments(core.view(np.uint8), binaryImage=True)
    if not moments["m00"]:
        return np.asarray(np.divide(regions.shape[::-1], 2))
    return np.array([moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]])


def outline(regions: Labels, distortion: NDArray[Any] | None = None) -> Labels:
    """Centre a region map on the body network's grid. Training passes a 2x2 `distortion`."""
    linear = (np.eye(2) if distortion is None else distortion) * PIXEL_MM / OUTLINE_PIXEL_MM
    shift = np.array(OUTLINE_SHAPE[::-1]) / 2 - linear @ trunk_centre(regions)
    pose = np.column_stack([linear, shift])
    moved = cv2.warpAffine(regions, pose, OUTLINE_SHAPE[::-1], flags=cv2.INTER_NEAREST)
    return np.asarray(moved, np.uint8)


def one_hot(outlines: Labels) -> Image:
    """[slice, row, column] to [slice, region, row, column]. Arms read as background."""
    return _ONE_HOT.take(outlines, axis=0).transpose(0, 3, 1, 2)
