"""A study's result as tables in a terminal. Header text is printed as text, never as markup."""

from itertools import zip_longest
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dicom_sr.checks import CHECKS
from dicom_sr.measures import RANGE_MEASURES, SLICE_MEASURES, Measure
from dicom_sr.results import Composition, SeriesResult, StudyResult, Verdict
from dicom_sr.wording import DISCLAIMER, format_estimate, format_value, series_name

_STYLES = {Verdict.IMPLAUSIBLE: "bold yellow", Verdict.PLAUSIBLE: "cyan"}


def _text(words: str, style: str = "") -> Text:
    """Without control characters, which could drive the terminal."""
    return Text("".join(one if one.isprintable() else " " for one in words), style)


def _value(value: float | str | None, unit: str | None) -> Text:
    return _text("-" if value is None else format_value(value, unit))


def _measure(values: object, measure: Measure | None) -> Text:
    """With the unit in ASCII, which any terminal can show."""
    if measure is None:
        return _value(None, None)
    return _value(getattr(values, measure.field, None), measure.unit.replace("ratio", ""))


def _checks(series: SeriesResult) -> Table:
    """A check that has no estimate and raises no flag is left to result.json, except weight."""
    table = Table("Check", "Verdict", "Header", "Estimate", "Reason", box=box.SIMPLE_HEAD)
    for name, check in series.checks.items():
        if check.estimate is not None or check.verdict is Verdict.IMPLAUSIBLE or name == "weight":
            table.add_row(
                CHECKS[name].label,
                _text(check.verdict.replace("_", " "), _STYLES.get(check.verdict, "")),
                _value(check.header, check.unit),
                _value(format_estimate(check), None),
                _text(check.reason or ""),
            )
    return table


def _show_composition(console: Console, composition: Composition) -> None:
    l3, t12_l4 = composition.l3, composition.t12_l4
    if l3 or t12_l4:
        table = Table("Body composition", "L3", "T12 to L4", box=box.SIMPLE_HEAD)
        for at_l3, over_range in zip_longest(SLICE_MEASURES, RANGE_MEASURES):
            table.add_row(at_l3.label, _measure(l3, at_l3), _measure(t12_l4, over_range))
        console.print(table)
    notes = [composition.reason, *(l3.notes if l3 else ()), *(t12_l4.notes if t12_l4 else ())]
    for note in dict.fromkeys(filter(None, notes)):
        console.print(_text(f"  {note}"))


def show_result(console: Console, result: StudyResult, folder: Path) -> None:
    console.print(_text(f"Study {result.study_uid}", "bold"), soft_wrap=True)
    for note in result.notes:
        console.print(_text(f"  {note}"))
    for series in result.series:
        title = ", ".join(filter(None, [series_name(series), series.modality, series.description]))
        outcome = f"{series.status}: {series.reason}" if series.reason else series.status
        console.print(_text(f"{title}: {outcome}"))
        for note in series.notes:
            console.print(_text(f"  {note}"))
        if series.checks:
            console.print(_checks(series))
        if series.composition:
            _show_composition(console, series.composition)
    console.print(_text(f"Results: {folder}"), soft_wrap=True)
    console.print(DISCLAIMER, style="dim", end="\n\n")
