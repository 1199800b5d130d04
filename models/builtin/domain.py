"""Whether a scan is one that the built-in models were validated on: an adult's trunk."""

import numpy as np

from models.builtin.survey import STEP_MM, Anatomy, Survey
from models.regions import FAT_HU, Mask, Region

# From the hip joints to the top of the lungs.
_TRUNK_MM = (-200.0, 335.0)
_LEAST_CAVITY_CM2 = 25.0
_LEAST_FAT_SHARE = 0.01
# Real scans reach about 1; one that is upside down, about 5 or more.
_MOST_MISFIT = 2.5
_HEAVY_METAL_CM2 = 2.0
# The cross-section inside the subcutaneous fat, in the wider part of the trunk.
_SMALLEST_ADULT_CM2 = 270.0
_MOST_DEEP_CUT_MM = 260.0
LEAST_TRUNK_MM = 80.0


def trunk_slices(anatomy: Anatomy) -> Mask:
    position_mm = anatomy.positions.position_mm
    cavity_cm2 = anatomy.areas_cm2[:, [Region.ABDOMEN, Region.LUNG]].sum(axis=1)
    within = (position_mm > _TRUNK_MM[0]) & (position_mm < _TRUNK_MM[1])
    return np.asarray(within & (cavity_cm2 > _LEAST_CAVITY_CM2))


def length_mm(anatomy: Anatomy, slices: Mask) -> float:
    """How much of the body these slices cover. A gap in the scan covers nothing."""
    steps_mm = np.diff(anatomy.z_mm)[slices[1:] & slices[:-1]]
    return float(np.minimum(steps_mm, 2.5 * STEP_MM).sum())


def core_cm2(anatomy: Anatomy, slices: Mask) -> float:
    core = anatomy.areas_cm2[slices, Region.MUSCLE : Region.ARM].sum(axis=1)
    return float(np.percentile(core, 75))


def _fat_share(survey: Survey, slices: Mask) -> float:
    body = [survey.hu[at][survey.regions[at] > 0] for at in np.flatnonzero(slices).tolist()]
    return float(np.median([((hu >= FAT_HU[0]) & (hu <= FAT_HU[1])).mean() for hu in body]))


def shows_trunk(survey: Survey) -> bool:
    """Whether any slice, even a lone one, is of a trunk with fat on it."""
    trunk = trunk_slices(survey.anatomy)
    return bool(trunk.any()) and _fat_share(survey, trunk) >= _LEAST_FAT_SHARE


def outside_domain(survey: Survey) -> str | None:
    """Why the patient cannot be assessed, or None."""
    anatomy = survey.anatomy
    if np.ptp(anatomy.z_mm) < LEAST_TRUNK_MM:
        return f"Too little coverage: the scan is shorter than {LEAST_TRUNK_MM:.0f} mm"
    trunk = trunk_slices(anatomy)
    if length_mm(anatomy, trunk) < LEAST_TRUNK_MM:
        return "Too little of the chest or abdomen is in view, as in a head, neck or limb scan"
    hazards = [survey.hazards[at] for at in np.flatnonzero(trunk).tolist()]
    if np.median([one.deep_cut_mm for one in hazards]) > _MOST_DEEP_CUT_MM:
        return "The field of view cuts off much of the trunk"
    spine = trunk & np.isfinite(anatomy.canal[:, 0])
    if spine.sum() < trunk.sum() / 3 or not shows_trunk(survey):
        return "No spine or no body fat was found: a phantom, or pixels that are not HU"
    across, back = np.median((anatomy.canal - anatomy.centre)[spine], axis=0)
    if back < abs(across):
        return "The spine is not at the back, so the patient's position was recorded wrongly"
    if core_cm2(anatomy, trunk) < _SMALLEST_ADULT_CM2:
        return "The body is the size of a child's; the models are for age 16 and over"
    if anatomy.positions.misfit > _MOST_MISFIT:
        return "The anatomy does not run from feet to head as an adult's does"
    if np.median([one.metal_cm2 for one in hazards]) > _HEAVY_METAL_CM2:
        return "Heavy metal artefact"
    return None
