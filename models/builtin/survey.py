"""A first look at a scan: a slice every centimetre or so, segmented and read by the body net."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from models.builtin.position import Correction, Positions, fit_positions
from models.builtin.tissue import Segmented, TissueModel
from models.grid import PIXEL_MM, one_hot, outline, to_grid, trunk_centre
from models.hazards import Hazards, find_hazards
from models.regions import Image, Labels, Region, Values
from models.runtime import Network
from models.scan import Scan, every
from models.threads import side_by_side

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
    """The slices that were looked at, on the network's grid.

    `segmented` holds them by index, so that none need be segmented again to be measured.
    """

    indices: Sequence[int]
    hu: Sequence[Image]
    regions: Sequence[Labels]
    hazards: Sequence[Hazards]
    anatomy: Anatomy
    segmented: Mapping[int, Segmented] = field(default_factory=dict, repr=False)


def _canal(regions: Labels) -> tuple[float, float]:
    rows, columns = np.nonzero(regions == Region.CANAL)
    if len(rows) < 8:
        return np.nan, np.nan
    return float(np.median(columns)), float(np.median(rows))


def read_anatomy(z_mm: Values, regions: Sequence[Labels], body: Network) -> Anatomy:
    def read(one: Labels) -> tuple[Image, Values, tuple[float, float], Values]:
        shape = outline(one)
        said = body(one_hot(np.stack([shape, shape[:, ::-1]]))).mean(axis=0)
        counts = np.bincount(one.ravel(), minlength=len(Region))
        return said, counts * PIXEL_MM**2 / 100, _canal(one), trunk_centre(one)

    readings, areas_cm2, canal, centre = zip(*side_by_side(read, regions), strict=True)
    position_mm, error_mm, male_logit, log_kg, log_error = np.array(readings, np.float64).T
    return Anatomy(
        z_mm=z_mm,
        areas_cm2=np.array(areas_cm2),
        canal=np.array(canal),
        centre=np.array(centre),
        positions=fit_positions(z_mm, position_mm, error_mm),
        male_logit=male_logit,
        log_trunk_kg=log_kg,
        log_trunk_error=log_error,
    )


def survey(scan: Scan, tissue: TissueModel, body: Network, correction: Correction) -> Survey:
    def look(index: int) -> tuple[Image, Segmented, Hazards]:
        hu = scan.slice(index)
        small = to_grid(hu, scan.spacing_mm)
        found = tissue.segment(small)
        return small, found, find_hazards(found.regions, hu, scan.measured(index), scan.spacing_mm)

    indices = every(scan.z_mm, STEP_MM)
    small, found, hazards = zip(*side_by_side(look, indices), strict=True)
    regions = [one.regions for one in found]
    anatomy = read_anatomy(scan.z_mm[indices], regions, body)
    anatomy = replace(anatomy, positions=correction.applied(anatomy.positions, anatomy.size))
    return Survey(indices, small, regions, hazards, anatomy, dict(zip(indices, found, strict=True)))
