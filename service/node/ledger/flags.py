"""Implausible header values, and what people decided about them.

A flag is one value of one field in one study, however many series share it. So a review outlasts
a new result from late images, and does not carry over to a changed value.
"""

from collections import defaultdict
from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, exists, insert, select, update

from dicom_sr.results import Check, Model, StudyResult, Verdict
from service.node.ledger.schema import Decision, flags, now, reviews, studies
from service.node.ledger.studies import change


@dataclass(frozen=True)
class Review:
    decision: Decision
    note: str
    reviewer: str
    reviewed_at: datetime


@dataclass(frozen=True)
class Flag:
    """`check` is that of the first of its series. `decision` is that of the last review."""

    id: int
    study_id: int
    name: str
    check: Check
    series_uids: list[str]
    decision: Decision
    reviews: list[Review]


def record(db: Connection, study_id: int, result: StudyResult) -> None:
    """Make the study's current flags those of this result."""
    found: defaultdict[tuple[str, str], dict[str, Check]] = defaultdict(dict)
    for series in result.series:
        for name, check in series.checks.items():
            if check.verdict is Verdict.IMPLAUSIBLE:
                found[name, str(check.header).replace("\0", "")][series.series_uid] = check
    of_study = update(flags).where(flags.c.study_id == study_id)
    db.execute(of_study.values(current=False))
    for (name, header), checks in found.items():
        first, *_ = checks.values()
        values = {"finding": asdict(first), "series_uids": list(checks), "current": True}
        known = of_study.where(flags.c.name == name, flags.c.header == header)
        if not db.execute(known.values(values)).rowcount:
            db.execute(insert(flags).values(study_id=study_id, name=name, header=header, **values))
    _mark(db, study_id)


def review(db: Connection, flag_id: int, decision: Decision, note: str, by: str) -> Flag | None:
    """Add a review. Returns None, and changes nothing, unless the flag is current."""
    decide = update(flags).where(flags.c.id == flag_id, flags.c.current).values(decision=decision)
    study_id = db.scalar(decide.returning(flags.c.study_id))
    if study_id is None:
        return None
    db.execute(insert(reviews).values(flag_id=flag_id, **asdict(Review(decision, note, by, now()))))
    _mark(db, study_id)
    return find_flags(db, flags.c.id == flag_id)[0]


def find_flags(db: Connection, where: ColumnElement[bool]) -> list[Flag]:
    """Current flags, each with its reviews from the first to the last."""
    query = (
        select(flags, *(reviews.c[name].label(f"review_{name}") for name in Review.__annotations__))
        .outerjoin(reviews)
        .where(flags.c.current, where)
        .order_by(flags.c.id, reviews.c.id)
    )
    found: dict[int, Flag] = {}
    for row in db.execute(query):
        if row.id not in found:
            model = row.finding["model"] and Model(**row.finding["model"])
            check = Check(**row.finding | {"verdict": Verdict.IMPLAUSIBLE, "model": model})
            found[row.id] = Flag(
                row.id, row.study_id, row.name, check, row.series_uids, Decision(row.decision), []
            )
        if row.review_decision:
            decision = Decision(row.review_decision)
            found[row.id].reviews.append(
                Review(decision, row.review_note, row.review_reviewer, row.review_reviewed_at)
            )
    return list(found.values())


def _mark(db: Connection, study_id: int) -> None:
    waiting = (flags.c.study_id == study_id, flags.c.current, flags.c.decision == Decision.OPEN)
    change(db, studies.c.id == study_id, to_review=exists().where(*waiting))
