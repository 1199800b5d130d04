"""A first look at a scan: a slice every centimetre or so, segmented and read by the body net."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from models.builtin.position import Correction, Positions, fit_positions
from models.builtin.tissue import TissueModel
from models.grid import PIXEL_MM, one_hot, outline, to_grid, trunk_centre
from models.hazards import Hazards, find_hazards
from models.regions import Image, Labels, Region, Values
from models.runtime import Network
from models.scan import Scan, every

STEP_MM = 12.0
_AVERAGE_TRUNK_KG = 40.0


@dataclass(frozen=True)
class Anatomy:
    """What the region maps alone show, with one row per slice.

    `areas_cm2` is [slice, region]. `canal` and `centre` are (x, y) on the network's grid; the
    canal is NaN where it was not seen. The trunk runs from the pelvic floor to the lungs' top.
    """

    z_mm: Values
    areas_cm2: Values
    canal: Values
    centre: Values
    positions: Positions
    male_logit: Values
    log_trunk_kg: Values
    log_trunk_error: Values

    @property
    def size(self) -> float:
        """The log of the trunk's mass over an average one's."""
        mean = np.average(self.log_trunk_kg, weights=self.log_trunk_error**-2)
        return float(mean - np.log(_AVERAGE_TRUNK_KG))


@dataclass(frozen=True)
class Survey:
    """The slices that were looked at, on the network's grid."""

    indices: Sequence[int]
    hu: Sequence[Image]
    regions: Sequence[Labels]
    hazards: Sequence[Hazards]
    anatomy: Anatomy


def _canal(regions: Labels) -> tuple[float, float]:
    rows, columns = np.nonzero(regions == Region.CANAL)
    if len(rows) < 8:
        return np.nan, np.nan
    return float(np.median(columns)), float(np.median(rows))


def read_anatomy(z_mm: Values, regions: Sequence[Labels], body: Network) -> Anatomy:
    outlines = (outline(one) for one in regions)
    mirrored = [body(one_hot(np.stack([one, one[:, ::-1]]))).mean(axis=0) for one in outlines]
    position_mm, error_mm, male_logit, log_kg, log_error = np.array(mirrored, np.float64).T
    counts = [np.bincount(one.ravel(), minlength=len(Region)) for one in regions]
    return Anatomy(
        z_mm=z_mm,
        areas_cm2=np.array(counts) * PIXEL_MM**2 / 100,
        canal=np.array([_canal(one) for one in regions]),
        centre=np.array([trunk_centre(one) for one in regions]),
        positions=fit_positions(z_mm, position_mm, error_mm),
        male_logit=male_logit,
        log_trunk_kg=log_kg,
        log_trunk_error=log_error,
    )


def survey(scan: Scan, tissue: TissueModel, body: Network, correction: Correction) -> Survey:
    indices = every(scan.z_mm, STEP_MM)
    scan.prefetch(indices)
    small, regions, hazards = [], [], []
    for index in indices:
        hu = scan.slice(index)
        small.append(to_grid(hu, scan.spacing_mm))
        regions.append(tissue.segment(small[-1]).regions)
        hazards.append(find_hazards(regions[-1], hu, scan.measured(index), scan.spacing_mm))
    anatomy = read_anatomy(scan.z_mm[indices], regions, body)
    anatomy = replace(anatomy, positions=correction.applied(anatomy.positions, anatomy.size))
    return Survey(indices, small, regions, hazards, anatomy)
