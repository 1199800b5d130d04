"""Header values against estimates: the rules that reach a verdict."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

from dicom_sr import CHECKS, Check, Model, Verdict
from models.estimates import Estimate, ModelId
from models.published.targets import TRAINED_RANGES, Target
from service.analysis.slips import height_slip, weight_slip
from service.imaging.header import Header
from service.imaging.kernels import Vendor

_ADULT_YEARS = 16
_TOO_YOUNG = f"The patient is under {_ADULT_YEARS}; the models are for adults"
_NO_MODEL = Estimate(doubt="No active model estimates this")
_NO_MR_MODEL = Estimate(
    doubt="MR needs the MR body-stats model: run `habitus models import body-stats FOLDER`"
)
_NO_VALUE = "Absent, empty or 0 in the header"
_DIFFERS = "Differs from the images"
_NO_CLAIM = "The header makes no claim about this"

_FOR_MR = ("weight", "height", "age", "sex", "contrast", "mr_sequence", "coverage", "noise")
_FOR_CT = tuple(name for name in CHECKS if name not in ("mr_sequence", "kernel_code"))
_VALIDATED_VENDORS = (Vendor.SIEMENS, Vendor.GE)
# Siemens's 50 to 59 count as sharp, but can measure as soft as its 40s.
_BARELY_SHARP = re.compile(r"\D*5\d")


def too_young(header: Header) -> str | None:
    young = header.age_years is not None and header.age_years < _ADULT_YEARS
    return _TOO_YOUNG if young else None


def model_of(model: ModelId) -> Model:
    return Model(model.name, model.version)


def run_checks(
    modality: str,
    header: Header,
    estimates: Mapping[str, Estimate],
    derived: bool = False,
    imported: Mapping[str, Estimate] = MappingProxyType({}),
) -> dict[str, Check]:
    """Every check that applies to the modality. `derived` images may have been filtered since.

    An `imported` model's estimate replaces the built-in one, unless only the built-in has a value.
    """
    absent = _NO_MR_MODEL if modality == "MR" and not imported else _NO_MODEL
    imported = {
        name: one
        for name, one in imported.items()
        if one.value is not None or name not in estimates
    }
    if seconded := _seconded(imported.get("contrast"), estimates.get("contrast")):
        imported["contrast"] = seconded
    estimates = {**estimates, **imported}
    # No header holds a kernel code, so without an estimate there is nothing to show.
    names = [*(_FOR_MR if modality == "MR" else _FOR_CT), *imported.keys() & {"kernel_code"}]
    found = {name: estimates.get(name, absent) for name in names}
    if reason := too_young(header):
        found |= {name: Estimate(doubt=reason) for name in estimates.keys() & found}
    claims: dict[str, float | str | None] = {
        "weight": header.weight,
        "height": header.size and round(header.size * 100, 2),
        "age": header.age_years and round(header.age_years, 1),
        "sex": header.sex,
        "kernel": header.kernel,
        "contrast": {True: "present", False: "absent", None: None}[header.contrast_agent],
        "manufacturer": header.manufacturer,
        "kvp": header.kvp,
        "tube_current": header.tube_current_ma,
    }
    checks = {}
    for name, estimate in found.items():
        check = _unjudged(name, claims.get(name), estimate, decimals=2 if name in imported else 1)
        if name not in claims:
            check = replace(check, reason=estimate.doubt or _NO_CLAIM)
        elif check.header is None and estimate is not _NO_MR_MODEL:
            check = replace(check, verdict=Verdict.MISSING, reason=check.reason or _NO_VALUE)
        elif name == "height" and (slip := height_slip(header)):
            check = _flag(check, slip)
        elif name == "height" and estimate is _NO_MODEL:
            check = replace(check, reason=f"Within the human range. {check.reason}")
        elif check.estimate is not None and not estimate.doubt:
            check = _judged(name, check, header, derived)
        checks[name] = check
    if modality == "MR":
        # MR intensities are arbitrary, so its noise is relative to the signal.
        checks["noise"] = replace(checks["noise"], unit="score")
    return checks


def _seconded(imported: Estimate | None, builtin: Estimate | None) -> Estimate | None:
    """A weak class may be judged if the built-in model, which may raise flags, says the same.

    It then flags only what the built-in model alone would.
    """
    if imported and builtin and builtin.value == imported.value and not builtin.doubt:
        return replace(imported, doubt=None)
    return None


def _unjudged(name: str, claim: float | str | None, estimate: Estimate, decimals: int) -> Check:
    value = estimate.value
    return Check(
        verdict=Verdict.NOT_ASSESSED,
        header=claim,
        estimate=round(value, decimals) if isinstance(value, float) else value,
        low=None if estimate.low is None else float(math.floor(estimate.low)),
        high=None if estimate.high is None else float(math.ceil(estimate.high)),
        unit=CHECKS[name].unit,
        confidence=None
        if estimate.confidence is None
        else min(round(estimate.confidence, 3), 0.999),
        reason=estimate.doubt,
        model=model_of(estimate.model) if estimate.model else None,
    )


def _flag(check: Check, reason: str) -> Check:
    return replace(check, verdict=Verdict.IMPLAUSIBLE, reason=reason)


def _judged(name: str, check: Check, header: Header, derived: bool) -> Check:
    agrees = replace(check, verdict=Verdict.PLAUSIBLE, reason="Agrees with the images")
    if isinstance(check.header, float) and check.low is not None and check.high is not None:
        if check.low <= check.header <= check.high:
            return agrees
        slip = weight_slip(header, check.low, check.high) if name == "weight" else None
        least, most = TRAINED_RANGES.get(Target(name), (-math.inf, math.inf))
        if not slip and (check.header < check.low < least or check.header > check.high > most):
            return replace(check, reason="Both lie at an end of the range that a model can tell")
        side = "Below" if check.header < check.low else "Above"
        return _flag(check, slip or f"{side} the range that the images support")
    if name == "kernel":
        return agrees if header.kernel_class == check.estimate else _kernel(check, header, derived)
    if name == "manufacturer":
        if header.vendor not in _VALIDATED_VENDORS or check.estimate not in _VALIDATED_VENDORS:
            return replace(check, reason="The manufacturer is validated for Siemens and GE only")
        return agrees if header.vendor == check.estimate else _flag(check, _DIFFERS)
    if check.header == check.estimate:
        return agrees
    if name == "sex":
        if check.header not in ("M", "F"):
            return replace(check, reason="Only M and F can be compared with the images")
        return _flag(
            check, "The body's shape differs from what is usual for this sex; please review"
        )
    if name == "contrast" and check.header == "present":
        return replace(
            check, reason="Scanners also name the agent in the series before the injection"
        )
    return _flag(check, _DIFFERS)


def _kernel(check: Check, header: Header, derived: bool) -> Check:
    """The header's kernel is not of the class that was seen."""
    if header.kernel_class is None:
        return replace(check, reason="The kernel's name is unknown, or neither soft nor sharp")
    if header.vendor not in _VALIDATED_VENDORS:
        return replace(check, reason="Kernel flags are validated for Siemens and GE only")
    if header.kernel_class == "sharp" and _BARELY_SHARP.match(header.kernel or ""):
        return replace(check, reason="This kernel lies too near the soft ones to tell")
    if header.kernel_class == "sharp" and derived:
        return replace(check, reason="A derived image may have been smoothed")
    return _flag(check, f"The name is that of a {header.kernel_class} kernel")
