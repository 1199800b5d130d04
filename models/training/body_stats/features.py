"""What the baseline knows of a CT: sizes and densities from the built-in segmentation."""

import numpy as np

from models.builtin.survey import Survey
from models.grid import PIXEL_MM
from models.regions import Region, TissueLabel, tissues
from models.vertebrae import POSITION_MM

# A level is in view if a slice lies this near it.
_NEAR_MM = 10.0


def features_of(survey: Survey) -> dict[str, float]:
    anatomy, hu, regions = survey.anatomy, np.array(survey.hu), np.array(survey.regions)
    position_mm = anatomy.positions.position_mm
    found = {
        "lowest_mm": position_mm[0],
        "highest_mm": position_mm[-1],
        "spine_scale": np.ptp(anatomy.z_mm) / np.ptp(position_mm),
    }
    volumes_cm3 = np.gradient(anatomy.z_mm) @ anatomy.areas_cm2 / 10
    for region in (one for one in Region if one and volumes_cm3[one]):
        found[f"{region.name}_cm3"] = volumes_cm3[region]
        found[f"{region.name}_hu"] = np.median(hu[regions == region])
    for level, level_mm in POSITION_MM.items():
        at = np.abs(position_mm - level_mm).argmin()
        if abs(position_mm[at] - level_mm) > _NEAR_MM:
            continue
        labels = tissues(regions[at], hu[at])
        masks = {one.name: labels == one for one in TissueLabel}
        for name, mask in (masks | {"BONE": regions[at] == Region.BONE}).items():
            found[f"{level}_{name}_cm2"] = mask.sum() * PIXEL_MM**2 / 100
            if mask.any():
                found[f"{level}_{name}_hu"] = np.median(hu[at][mask])
    return {name.lower(): float(value) for name, value in found.items()}
