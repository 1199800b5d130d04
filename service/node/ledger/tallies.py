"""Running counts of verdicts, so that a trend never has to read every study."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta

from sqlalchemy import Connection, insert, update

from dicom_sr.results import StudyResult, Verdict
from service.node.ledger.schema import tallies

ANY_CHECK = "any"

_MOST_TELLING_FIRST = (
    Verdict.IMPLAUSIBLE,
    Verdict.PLAUSIBLE,
    Verdict.MISSING,
    Verdict.NOT_ASSESSED,
)


def week_of(moment: datetime) -> date:
    day = moment.astimezone(UTC).date()
    return day - timedelta(days=day.weekday())


def verdicts_of(result: StudyResult) -> dict[str, Verdict]:
    """One verdict for each check of a study, and one for all of them together."""
    seen: defaultdict[str, set[Verdict]] = defaultdict(set)
    for series in result.series:
        for name, check in series.checks.items():
            seen[name].add(check.verdict)
            seen[ANY_CHECK].add(check.verdict)
    return {name: min(some, key=_MOST_TELLING_FIRST.index) for name, some in seen.items()}


def count(db: Connection, week: date, scanner: str, verdicts: Mapping[str, str], by: int) -> None:
    """Add one study's verdicts, or with `by=-1` take them out again."""
    for name, verdict in verdicts.items():
        key = {"week": week, "scanner": scanner, "name": name}
        more = update(tallies).filter_by(**key).values({verdict: tallies.c[verdict] + by})
        if not db.execute(more).rowcount:
            db.execute(insert(tallies).values({**key, verdict: by}))
