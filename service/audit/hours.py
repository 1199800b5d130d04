"""Hours of the week, in local time, as in `Mon-Fri 07:00-19:00`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_MINUTES = 24 * 60
_WEEK_MINUTES = 7 * _DAY_MINUTES
_TIME = r"(\d{1,2})(?:[:.]([0-5]\d))?"
_HOURS = re.compile(rf"([a-z][a-z, -]*)?{_TIME}-{_TIME}")


@dataclass(frozen=True)
class Hours:
    """Hours that end before they start run past midnight, and belong to the day they start on."""

    weekdays: frozenset[int]
    start_minute: int
    length_minutes: int

    def hold(self, moment: datetime) -> bool:
        minute = moment.weekday() * _DAY_MINUTES + moment.hour * 60 + moment.minute
        return any(
            (minute - day * _DAY_MINUTES - self.start_minute) % _WEEK_MINUTES < self.length_minutes
            for day in self.weekdays
        )


def parse_hours(text: str) -> Hours:
    match = _HOURS.fullmatch(re.sub(r"\s*[-\u2013]\s*", "-", text.strip().lower()))
    if match:
        start, end = (int(match[at]) * 60 + int(match[at + 1] or 0) for at in (2, 4))
        if start < _DAY_MINUTES and end <= _DAY_MINUTES and start != end:
            length = end - start if end > start else end + _DAY_MINUTES - start
            return Hours(parse_weekdays(match[1] or "mon-sun"), start, length)
    raise ValueError(f"{text!r} is not days and 24-hour times, such as 'Mon-Fri 07:00-19:00'")


def parse_weekdays(text: str) -> frozenset[int]:
    """Read `Mon-Fri` or `Sat,Sun`. Monday is 0."""
    days: set[int] = set()
    for part in re.findall(r"[^, ]+", text.lower()) or [text]:
        first, _, last = part.partition("-")
        start = _weekday(first)
        length = (_weekday(last or first) - start) % 7 + 1
        days |= {(start + step) % 7 for step in range(length)}
    return frozenset(days)


def _weekday(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    raise ValueError(f"{name!r} is not a day, such as Mon")


def next_free(excluded: Sequence[Hours], moment: datetime) -> datetime:
    """`moment`, or else the first minute after it that lies outside all these hours."""
    for _ in range(_WEEK_MINUTES):
        if not any(hours.hold(moment) for hours in excluded):
            return moment
        moment = moment.replace(second=0, microsecond=0) + timedelta(minutes=1)
    raise ValueError("these hours cover the whole week")
