"""How often each header field is flagged, by week and by scanner."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from pydantic import Field
from sqlalchemy import Column, ColumnElement, Connection, func, select

from dicom_sr.checks import CHECKS
from service.node.ledger.schema import Decision, flags, now, tallies
from service.node.ledger.tallies import ANY_CHECK, week_of
from service.web.worklist import CheckName, Choices, Scanner


class Period(Choices):
    weeks: int = Field(default=13, ge=1, le=260, description="Counting this one.")
    check: CheckName | None = Field(default=None, description="Narrows `by_week`.")
    scanner: Scanner | None = Field(default=None, description="Narrows `by_week` and `by_check`.")


@dataclass(frozen=True)
class Counts:
    """Studies by verdict. A study counts once for a check, however many series it has."""

    studies: int = 0
    plausible: int = 0
    implausible: int = 0
    missing: int = 0
    not_assessed: int = 0

    @property
    def compared(self) -> int:
        return self.plausible + self.implausible

    @property
    def flagged_percent(self) -> float:
        return 100 * self.implausible / self.studies if self.studies else 0


@dataclass(frozen=True)
class Trends:
    """Weeks start on Monday, UTC, and go by arrival. `any` stands for all checks together.

    `reviews` counts the flags of all time, by check and decision.
    """

    by_week: dict[date, Counts]
    by_check: dict[str, Counts]
    by_scanner: dict[str, dict[str, Counts]]
    reviews: dict[str, dict[Decision, int]]


def trends(db: Connection, period: Period) -> Trends:
    mondays = [week_of(now()) - timedelta(weeks=back) for back in reversed(range(period.weeks))]
    recent = tallies.c.week >= mondays[0]
    narrowed = [recent, tallies.c.scanner == period.scanner] if period.scanner else [recent]
    one_check = tallies.c.name == (period.check or ANY_CHECK)
    by_week = _sums(db, [tallies.c.week], *narrowed, one_check)
    by_check = _sums(db, [tallies.c.name], *narrowed)
    by_scanner: defaultdict[str, dict[str, Counts]] = defaultdict(dict)
    for (scanner, name), counts in _sums(db, [tallies.c.scanner, tallies.c.name], recent).items():
        by_scanner[scanner][name] = counts
    reviews: defaultdict[str, dict[Decision, int]] = defaultdict(dict)
    keys = (flags.c.name, flags.c.decision)
    for name, decision, count in db.execute(select(*keys, func.count()).group_by(*keys)):
        reviews[name][Decision(decision)] = count
    return Trends(
        by_week={monday: by_week.get((monday,), Counts()) for monday in mondays},
        by_check={name: by_check[name,] for name in (ANY_CHECK, *CHECKS) if (name,) in by_check},
        by_scanner=dict(by_scanner),
        reviews=dict(reviews),
    )


def _sums(
    db: Connection, keys: list[Column[Any]], *where: ColumnElement[bool]
) -> dict[tuple[Any, ...], Counts]:
    sums = [func.sum(tallies.c[name]) for name in list(Counts.__annotations__)[1:]]
    rows = db.execute(select(*keys, *sums).where(*where).group_by(*keys).order_by(*keys))
    split = ((tuple(row[: len(keys)]), row[len(keys) :]) for row in rows)
    return {key: Counts(sum(counts), *counts) for key, counts in split if any(counts)}
