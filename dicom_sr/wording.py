"""Results in plain words, the same wherever people read them."""

from dicom_sr.checks import CHECKS
from dicom_sr.results import Check, SeriesResult, StudyResult, Verdict

DISCLAIMER = "Habitus is a quality-control and research tool, not a medical device."


def format_value(value: float | str, unit: str | None = None) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.10g} {unit}" if unit else f"{value:.10g}"


def format_estimate(check: Check) -> str | None:
    """The estimate with its interval, as in `82.4 kg (64 to 103)`."""
    if check.estimate is None:
        return None
    text = format_value(check.estimate, check.unit)
    if check.low is None or check.high is None:
        return text
    return f"{text} ({format_value(check.low)} to {format_value(check.high)})"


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


def describe_flags(result: StudyResult) -> list[str]:
    """One sentence for each implausible header value. Series that agree share a sentence."""
    flags: dict[str, list[str]] = {}
    for series in result.series:
        for name, check in series.checks.items():
            if check.verdict is Verdict.IMPLAUSIBLE:
                flags.setdefault(describe_check(name, check), []).append(series_name(series))
    return [f"{text} ({', '.join(names)})" for text, names in flags.items()]
