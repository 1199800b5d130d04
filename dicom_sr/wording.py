"""Results in plain words, the same wherever people read them."""

import math
from collections.abc import Iterator

from dicom_sr.checks import CHECKS
from dicom_sr.measures import RANGE_MEASURES, SLICE_MEASURES, Measure
from dicom_sr.results import Check, RangeMeasures, SeriesResult, SliceMeasures, StudyResult, Verdict

DISCLAIMER = "Habitus is a quality-control and research tool, not a medical device."
VERDICT_LABELS = {
    Verdict.PLAUSIBLE: "Plausible",
    Verdict.IMPLAUSIBLE: "Flagged",
    Verdict.MISSING: "Not in the header",
    Verdict.NOT_ASSESSED: "Not assessed",
}
# The header holds metres. A slip such as 172 is shown as it was typed, not as 17200 cm.
_BEYOND_ANY_HEIGHT_CM = 300
_UNIT_LABELS = {"cm2": "cm²", "cm3": "cm³", "cm2/m2": "cm²/m²", "ratio": ""}


def format_value(value: float | str, unit: str | None = None) -> str:
    if isinstance(value, str):
        return value
    if unit == "cm" and value >= _BEYOND_ANY_HEIGHT_CM:
        value, unit = value / 100, "m"
    return f"{value:.10g} {unit}" if unit else f"{value:.10g}"


def format_estimate(check: Check) -> str | None:
    """The estimate with its interval, as in `82.4 kg (64 to 103)`."""
    if check.estimate is None:
        return None
    text = format_value(check.estimate, check.unit)
    if check.low is None or check.high is None:
        return text
    return f"{text} ({format_value(check.low)} to {format_value(check.high)})"


def format_measure(values: SliceMeasures | RangeMeasures | None, measure: Measure) -> str | None:
    value = getattr(values, measure.field, None)
    if value is None or not math.isfinite(value):
        return None
    return format_value(value, _UNIT_LABELS.get(measure.unit, measure.unit))


def series_name(series: SeriesResult) -> str:
    """A name without the description, which is free text and can hold patient data."""
    return "Unnumbered series" if series.number is None else f"Series {series.number}"


def describe_check(name: str, check: Check) -> str:
    """What the header says and what the images suggest, without calling either one wrong."""
    if check.header is None:
        text = f"{CHECKS[name].label}: the header has no value"
    else:
        text = f"{CHECKS[name].label}: the header says {format_value(check.header, check.unit)}"
    if estimate := format_estimate(check):
        text += f"; the images suggest {estimate}"
    return f"{text}. {check.reason.rstrip('.')}." if check.reason else f"{text}."


def describe_composition(result: StudyResult) -> Iterator[str]:
    """The measures of each site with their notes, then why a site has none."""
    for series in result.series:
        if (found := series.composition) is None:
            continue
        sites = (("At L3", found.l3, SLICE_MEASURES), ("T12 to L4", found.t12_l4, RANGE_MEASURES))
        for site, values, measures in sites:
            if values:
                texts = {one.label.lower(): format_measure(values, one) for one in measures}
                listed = ", ".join(f"{label} {text}" for label, text in texts.items() if text)
                notes = [note.rstrip(".") for note in values.notes]
                sentences = ". ".join([listed or "no value is reported", *notes])
                yield f"{site}: {sentences}. ({series_name(series)})"
        if found.reason:
            yield f"{found.reason.rstrip('.')}. ({series_name(series)})"


def describe_flags(result: StudyResult) -> list[str]:
    """One sentence for each implausible header value. Series that agree share a sentence."""
    flags: dict[str, list[str]] = {}
    for series in result.series:
        for name, check in series.checks.items():
            if check.verdict is Verdict.IMPLAUSIBLE:
                flags.setdefault(describe_check(name, check), []).append(series_name(series))
    return [f"{text} ({', '.join(names)})" for text, names in flags.items()]
