"""Intravenous contrast, from the blood in the aorta, which lies just in front of the spine."""

import cv2
import numpy as np

from models.builtin.survey import Survey
from models.estimates import Estimate
from models.regions import Image, Labels, Region

# From above the aorta's fork to below its arch.
_AORTA_MM = (0.0, 250.0)
# A disc 10 mm across fits inside any adult aorta, but not inside a calcification.
_LUMEN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
# Blood is 35 to 55 HU. Between these two, a late phase cannot be told from a dense liver.
_UNENHANCED_HU, _ENHANCED_HU = 62.0, 75.0


def _brightest_lumen(hu: Image, regions: Labels, canal: tuple[float, float]) -> float:
    x, y = round(canal[0]), round(canal[1])
    box = np.s_[max(y - 52, 0) : max(y - 6, 1), max(x - 6, 0) : x + 30]
    inside = np.isin(regions[box], (Region.ABDOMEN, Region.MEDIASTINUM))
    smooth = np.where(inside, cv2.blur(hu[box], (5, 5)), np.float32(-1000))
    return float(cv2.erode(smooth, _LUMEN, borderValue=(-1000,)).max())


def aorta_hu(survey: Survey) -> float | None:
    anatomy = survey.anatomy
    position_mm = anatomy.positions.position_mm
    usable = (position_mm > _AORTA_MM[0]) & (position_mm < _AORTA_MM[1])
    values = [
        _brightest_lumen(survey.hu[at], survey.regions[at], anatomy.canal[at])
        for at in np.flatnonzero(usable & np.isfinite(anatomy.canal[:, 0])).tolist()
    ]
    found = [value for value in values if value > 0]
    return float(np.median(found)) if len(found) >= 4 else None


def estimate_contrast(survey: Survey) -> Estimate:
    blood_hu = aorta_hu(survey)
    if blood_hu is None:
        return Estimate(doubt="Too little of the aorta is in view")
    if _UNENHANCED_HU < blood_hu < _ENHANCED_HU:
        return Estimate(doubt="The blood is neither clearly enhanced nor clearly unenhanced")
    return Estimate("present" if blood_hu >= _ENHANCED_HU else "absent")
