"""What can spoil a slice's measurements: a field of view that cuts the body, metal and arms."""

from dataclasses import dataclass

import cv2
import numpy as np

from models.grid import PIXEL_MM
from models.regions import Image, Labels, Mask, Region

# Denser than any bone under any kernel.
_METAL_HU = 2800


@dataclass(frozen=True)
class Hazards:
    """The lengths of the trunk's stretches along the edge of the field of view, in mm.

    `cuts_mm` has one length per stretch. `deep_cut_mm` is their part that is under the
    subcutaneous fat, and `cavity_cut_mm` the part that is inside the abdomen.
    """

    cuts_mm: tuple[float, ...] = ()
    deep_cut_mm: float = 0.0
    cavity_cut_mm: float = 0.0
    metal_cm2: float = 0.0
    arms: bool = False


def find_hazards(
    regions: Labels, hu: Image, measured: Mask, spacing_mm: tuple[float, float]
) -> Hazards:
    """`regions` is on the network's grid; `hu` and `measured` are on the scan's."""
    size = regions.shape[::-1]
    inside = cv2.resize(measured.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
    depth = cv2.distanceTransform(np.pad(inside, 1), cv2.DIST_C, 3)[1:-1, 1:-1]
    # The outermost pixels blend with the padding, so the second ring is the one to read.
    edge = np.where(depth == 2, regions, 0)
    trunk = (edge > 0) & (edge != Region.ARM)
    _, _, boxes, _ = cv2.connectedComponentsWithStats(trunk.view(np.uint8))
    cuts_mm = np.hypot(boxes[1:, cv2.CC_STAT_WIDTH], boxes[1:, cv2.CC_STAT_HEIGHT]) * PIXEL_MM
    mm_per_pixel = cuts_mm.sum() / max(trunk.sum(), 1)

    metal = np.divmod(np.flatnonzero(hu >= _METAL_HU), hu.shape[1])
    rows, columns = (metal[axis] * regions.shape[axis] // hu.shape[axis] for axis in (0, 1))
    under = regions[rows, columns]
    return Hazards(
        cuts_mm=tuple(cuts_mm.tolist()),
        deep_cut_mm=float((trunk & (edge != Region.SUBCUTANEOUS)).sum() * mm_per_pixel),
        cavity_cut_mm=float((edge == Region.ABDOMEN).sum() * mm_per_pixel),
        metal_cm2=float(np.count_nonzero(under) * np.prod(spacing_mm) / 100),
        arms=bool((regions == Region.ARM).sum() * PIXEL_MM**2 > 1000),
    )
