"""Patients whose header changes between studies by more than a body can."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from service.audit.report.case import Case

HEIGHT_CM = 10
WEIGHT_SHARE = 0.20
WEIGHT_SHARE_PER_MONTH = 0.05
_MOST_WEIGHT_SHARE = 1.0
_GROWN_YEARS = 18
_FIELDS = ("sex", "height", "weight")
_MOST_SHOWN = 15


@dataclass(frozen=True)
class Jump:
    field: str
    before: Case
    after: Case

    @property
    def values(self) -> tuple[Any, Any]:
        return self.before.checks[self.field].header, self.after.checks[self.field].header

    @property
    def factor(self) -> float:
        return 1.0 if self.field == "sex" else float(max(self.values) / min(self.values))


class Jumps:
    """A patient's studies must come one after another, in order. A patient counts once."""

    def __init__(self) -> None:
        self.patients = Counter[str]()
        self.shown: dict[str, list[Jump]] = {field: [] for field in _FIELDS}
        self._patient = ""
        self._last: dict[str, Case] = {}
        self._jumped: set[str] = set()

    def add(self, case: Case) -> None:
        if case.patient != self._patient or not case.patient:
            self._patient, self._last, self._jumped = case.patient, {}, set()
        for field in _FIELDS:
            if field in self._jumped or not _is_comparable(case, field):
                continue
            if field in self._last and _is_too_far(jump := Jump(field, self._last[field], case)):
                self._jumped.add(field)
                self.patients[field] += 1
                largest = sorted([*self.shown[field], jump], key=lambda one: -one.factor)
                self.shown[field] = largest[:_MOST_SHOWN]
            self._last[field] = case


def _is_comparable(case: Case, field: str) -> bool:
    value, age = (found and found.header for found in map(case.checks.get, (field, "age")))
    if field == "sex":
        return value in ("M", "F")
    return bool(value) and (age or _GROWN_YEARS) >= _GROWN_YEARS


def _is_too_far(jump: Jump) -> bool:
    before, after = jump.values
    if jump.field == "sex":
        return bool(before != after)
    if jump.field == "height":
        return bool(abs(after - before) > HEIGHT_CM)
    allowed = _MOST_WEIGHT_SHARE
    if jump.before.month and jump.after.month:
        months = abs(month_number(jump.after.month) - month_number(jump.before.month))
        allowed = min(WEIGHT_SHARE + WEIGHT_SHARE_PER_MONTH * months, allowed)
    return jump.factor > 1 + allowed


def month_number(month: str) -> int:
    """Months since the year 0, from `YYYY-MM`."""
    return int(month[:4]) * 12 + int(month[5:]) - 1
