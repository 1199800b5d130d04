"""The first paper's labels for one series, from its header and from the built-in models."""

import re
from collections.abc import Mapping
from datetime import date, datetime

from pydicom import Dataset
from pydicom.valuerep import TM

from models.estimates import Estimate
from models.published.targets import CLASSES, OUTPUTS, TRAINED_RANGES, Target, levels_of
from service.imaging import tags
from service.imaging.header import Header
from service.imaging.kernels import Vendor
from service.imaging.stacks import Stack

_LONGEST_DELAY_S = 1200
_KERNEL_CODES = {"soft": 30.0, "sharp": 70.0}
# The first match counts: a T2 FLAIR is FLAIR.
_SEQUENCES = {
    "FLAIR": r"FLAIR|DARK ?FLUID",
    "STIR": r"STIR|\bTIRM",
    "SWI": r"\bSWI|\bSWAN",
    "DWI": r"DWI|\bDIFF|\bADC\b|\bDTI",
    "MRA": r"\bMRA\b|\bTOF|ANGIO|\bTWIST",
    "T2*": r"T2 ?(\*|STAR)|\bMEDIC\b|\bMERGE\b",
    "PD": r"\bPDW?\b",
    "T1": r"T1(?!\d)|\bVIBE|\bLAVA|THRIVE|MPRAGE",
    "T2": r"T2(?!\d)|HASTE|SSFSE",
}


def _code(target: Target, name: object) -> int | None:
    return CLASSES[target].index(str(name)) if name in CLASSES[target] else None


def _of_the_patient(header: Header) -> dict[Target, float | None]:
    return {
        Target.WEIGHT: header.weight,
        Target.HEIGHT: header.size and round(header.size * 100, 2),
        Target.AGE: header.age_years,
        Target.SEX: _code(Target.SEX, header.sex),
    }


def excluded(header: Header) -> str | None:
    """Why the paper would not have trained on this patient."""
    for target, value in _of_the_patient(header).items():
        if value is None:
            return f"The header has no usable {target}"
        least, most = TRAINED_RANGES.get(target, (value, value))
        if not least <= value <= most:
            return f"The {target} is not between {least} and {most}"
    return None


def _manufacturer(header: Header) -> int | None:
    if "TOSHIBA" in (header.manufacturer or "").upper():
        return _code(Target.MANUFACTURER, "Toshiba")
    if header.vendor in CLASSES[Target.MANUFACTURER]:
        return _code(Target.MANUFACTURER, header.vendor)
    return _code(Target.MANUFACTURER, "other") if header.manufacturer else None


def _kernel(header: Header) -> float | None:
    number = re.match(r"[A-Za-z]{1,2}(\d\d)(?!\d)", header.kernel or "")
    if header.vendor is Vendor.SIEMENS and number:
        return min(max(float(number[1]), 20), 80)
    return _KERNEL_CODES.get(header.kernel_class or "")


def _delay_s(image: Dataset) -> float | None:
    """From the injection to the image. Negative if the image came first."""
    try:
        start, scan = (
            TM(tags.text(image, keyword) or "")
            for keyword in ("ContrastBolusStartTime", "AcquisitionTime")
        )
    except ValueError:
        return None
    if start is None or scan is None:
        return None
    delay = datetime.combine(date.min, scan) - datetime.combine(date.min, start)
    return delay.total_seconds() if 0 < abs(delay.total_seconds()) <= _LONGEST_DELAY_S else None


def _contrast(stack: Stack, seen: Mapping[str, Estimate]) -> dict[Target, float | None]:
    """A CT scanner also names the agent before the injection, so the name alone is no label."""
    if stack.modality == "MR":
        return {Target.CONTRAST: bool(stack.header.contrast_agent)}
    delay_s = _delay_s(stack.frames[len(stack.frames) // 2].attributes)
    if delay_s and stack.header.contrast_agent:
        return {Target.CONTRAST: delay_s > 0, Target.POST_INJECTION_TIME: max(delay_s, 0)}
    code = _code(Target.CONTRAST, seen["contrast"].value)
    return {Target.CONTRAST: code, Target.POST_INJECTION_TIME: 0 if code == 0 else None}


def _sequence(description: str | None) -> int | None:
    words = (description or "").upper().replace("_", " ")
    names = (name for name, pattern in _SEQUENCES.items() if re.search(pattern, words))
    return _code(Target.MR_SEQUENCE, next(names, None))


def labels_of(stack: Stack, seen: Mapping[str, Estimate]) -> dict[Target, float]:
    """`seen` holds the built-in models' estimates of a CT. What is not known is left out."""
    header = stack.header
    found: dict[Target, float | str | None] = {
        **_of_the_patient(header),
        **_contrast(stack, seen),
        Target.MANUFACTURER: _manufacturer(header),
        Target.KVP: header.kvp,
        Target.TUBE_CURRENT: header.tube_current_ma,
        Target.KERNEL: _kernel(header),
        Target.MR_SEQUENCE: _sequence(stack.description),
    }
    if seen:
        found |= {**levels_of(seen["coverage"].value), Target.NOISE: seen["noise"].value}
    outputs = OUTPUTS["MR" if stack.modality == "MR" else "CT"]
    return {target: float(one) for target in outputs if (one := found.get(target)) is not None}
