"""The height and weight to rely on, and the BMI and BSA that follow from them."""

import math

from dicom_sr import BodySize, Check, Verdict
from service.analysis.slips import ADULT_HEIGHT_M
from service.imaging.header import Header

_UNCHECKED = Check(verdict=Verdict.NOT_ASSESSED)


def usable_height_m(header: Header, check: Check) -> tuple[float, str] | None:
    """An adult's height and its source: the header unless it is flagged, else the estimate."""
    stated = None if check.verdict is Verdict.IMPLAUSIBLE else header.size
    estimated = round(check.estimate / 100, 4) if isinstance(check.estimate, float) else None
    for metres, source in ((stated, "header"), (estimated, "estimate")):
        if metres and ADULT_HEIGHT_M[0] <= metres <= ADULT_HEIGHT_M[1]:
            return metres, source
    return None


def body_size(weight: Check, header: Header, height: Check = _UNCHECKED) -> BodySize | None:
    """BMI and BSA from the header's weight if the images agree with it, else from the estimate."""
    usable = usable_height_m(header, height)
    plausible = weight.verdict is Verdict.PLAUSIBLE
    kg = weight.header if plausible else weight.estimate
    if usable is None or not isinstance(kg, float):
        return None
    height_m, height_source = usable
    return BodySize(
        bmi_kg_m2=round(kg / height_m**2, 1),
        bsa_m2=round(math.sqrt(height_m * 100 * kg / 3600), 2),
        weight_source="header" if plausible else "estimate",
        height_source=height_source,
    )
