"""One study as the report sees it. Its series repeat each other, so it counts once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dicom_sr.checks import CHECKS
from dicom_sr.results import Status, Verdict
from service.audit.rows import Row, check_column
from service.audit.store import patient_of

_WORST_FIRST = (Verdict.IMPLAUSIBLE, Verdict.PLAUSIBLE, Verdict.MISSING, Verdict.NOT_ASSESSED)
_PARTS = ("verdict", "header", "estimate", "low", "high", "confidence", "reason")
_COLUMNS = {name: [check_column(name, part) for part in _PARTS] for name in CHECKS}


@dataclass(frozen=True)
class Finding:
    verdict: str
    header: Any
    estimate: Any
    low: float | None
    high: float | None
    confidence: float | None
    reason: str | None


@dataclass(frozen=True)
class Case:
    """`row` is the measured series, or else an analyzed one. Each check shows its worst series."""

    row: Row
    patient: str
    scanner: str
    month: str | None
    checks: Mapping[str, Finding]

    @property
    def when(self) -> str | None:
        return self.row.get("study_date", self.month)

    def trusted(self, name: str) -> Any:
        """A header value, unless it was flagged."""
        found = self.checks.get(name)
        return found.header if found and found.verdict != Verdict.IMPLAUSIBLE else None


def case_of(rows: Sequence[Row]) -> Case:
    row = min(
        rows, key=lambda row: ("muscular_fat_counted" not in row, row["status"] != Status.ANALYZED)
    )
    checks = {}
    for name, columns in _COLUMNS.items():
        if judged := [one for one in (row, *rows) if columns[0] in one]:
            worst = min(judged, key=lambda one: _WORST_FIRST.index(one[columns[0]]))
            checks[name] = Finding(*map(worst.get, columns))  # type: ignore[arg-type]
    machine = " ".join(filter(None, (row.get("scanner_make"), row.get("scanner_model"))))
    station = row.get("station")
    scanner = f"{station} ({machine})" if station and machine else station or machine or "Unnamed"
    return Case(row, patient_of(rows[0]), scanner, row.get("study_month"), checks)
