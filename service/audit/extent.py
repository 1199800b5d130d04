"""The size of the body on the slices whose composition was measured."""

from dataclasses import dataclass

import numpy as np

from dicom_sr.results import Composition
from models.scan import Scan, nearest

_BODY_HU = -500


@dataclass(frozen=True)
class Extent:
    """The second paper's body: everything denser than -500 HU, with the table."""

    l3_body_area_cm2: float | None = None
    t12_l4_body_volume_cm3: float | None = None
    t12_l4_length_mm: float | None = None


def extent_of(scan: Scan, found: Composition) -> Extent:
    pixel_cm2 = scan.spacing_mm[0] * scan.spacing_mm[1] / 100

    def area_cm2(index: int) -> float:
        return float(np.count_nonzero(scan.slice(index) > _BODY_HU) * pixel_cm2)

    l3_cm2 = round(area_cm2(nearest(scan.z_mm, found.l3.z_mm)), 1) if found.l3 else None
    if not found.t12_l4:
        return Extent(l3_cm2)
    span = range(
        nearest(scan.z_mm, found.t12_l4.l4_z_mm), nearest(scan.z_mm, found.t12_l4.t12_z_mm) + 1
    )
    depths_mm = np.gradient(scan.z_mm[span])
    volume_cm3 = float(depths_mm @ [area_cm2(index) for index in span]) / 10
    return Extent(l3_cm2, round(volume_cm3, 1), round(float(depths_mm.sum()), 1))
