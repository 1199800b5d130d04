"""What can spoil a slice's measurements: a field of view that cuts the body, metal and arms."""

from dataclasses import dataclass

import cv2
import numpy as np

from models.grid import PIXEL_MM
from models.regions import Image, Labels, Mask, Region, Values

# Denser than any bone under any kernel.
_METAL_HU = 2800
_NEIGHBOURS = np.ones((3, 3), np.uint8)
# Compared with an enum's member, an image would first be widened to 64 bits.
_SUBCUTANEOUS, _ABDOMEN, _ARM = map(np.uint8, (Region.SUBCUTANEOUS, Region.ABDOMEN, Region.ARM))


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


def _lengths_mm(stretches: Mask) -> Values:
    if not stretches.any():
        return np.zeros(0)
    _, _, boxes, _ = cv2.connectedComponentsWithStats(stretches.view(np.uint8))
    widths, heights = boxes[1:, cv2.CC_STAT_WIDTH], boxes[1:, cv2.CC_STAT_HEIGHT]
    return np.asarray(np.hypot(widths, heights) * PIXEL_MM)


def find_hazards(
    regions: Labels, hu: Image, measured: Mask, spacing_mm: tuple[float, float]
) -> Hazards:
    """`regions` is on the network's grid; `hu` and `measured` are on the scan's."""
    size = regions.shape[::-1]
    inside = cv2.resize(measured.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
    # The outermost pixels blend with the padding, so the second ring is the one to read.
    inner = cv2.erode(inside, _NEIGHBOURS, borderValue=(0,))
    edge = regions * (inner > cv2.erode(inner, _NEIGHBOURS, borderValue=(0,)))
    trunk = (edge > 0) & (edge != _ARM)
    cuts_mm = _lengths_mm(trunk)
    mm_per_pixel = cuts_mm.sum() / max(np.count_nonzero(trunk), 1)

    metal = np.divmod(np.flatnonzero(hu >= _METAL_HU), hu.shape[1])
    rows, columns = (metal[axis] * regions.shape[axis] // hu.shape[axis] for axis in (0, 1))
    under = regions[rows, columns]
    return Hazards(
        cuts_mm=tuple(cuts_mm.tolist()),
        deep_cut_mm=float(np.count_nonzero(trunk & (edge != _SUBCUTANEOUS)) * mm_per_pixel),
        cavity_cut_mm=float(np.count_nonzero(edge == _ABDOMEN) * mm_per_pixel),
        metal_cm2=float(np.count_nonzero(under) * np.prod(spacing_mm) / 100),
        arms=bool(np.count_nonzero(regions == _ARM) * PIXEL_MM**2 > 1000),
    )
