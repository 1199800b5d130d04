"""A study's way from its first image to its result. Each function runs in a write transaction."""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, insert, select, update

from service.node.ledger.schema import State, now, senders, studies

MAX_INTERRUPTIONS = 10

_SEARCHED = ("patient_name", "patient_id", "accession", "description")
_AFRESH: dict[str, Any] = {
    "revision": studies.c.revision + 1,
    "attempts": 0,
    "interruptions": 0,
    "reason": None,
    "finished_at": None,
}


@dataclass(frozen=True)
class Job:
    """A study that one analysis has taken, as it was at that moment."""

    id: int
    key: str
    revision: int
    attempts: int
    allow_partial: bool
    fingerprint: str | None


def change(db: Connection, *where: ColumnElement[bool], **values: object) -> list[int]:
    """Update studies and return their IDs."""
    return list(db.scalars(update(studies).where(*where).values(values).returning(studies.c.id)))


def searchable(text: str) -> str:
    """Text without case, accents or a name's separators, so that `muller` finds `Müller^Jo`."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(
        letter if letter.isprintable() and letter not in "^=," else " "
        for letter in letters
        if not unicodedata.combining(letter)
    )


def receive(
    db: Connection, key: str, labels: Mapping[str, str], sender: str, due_at: datetime
) -> int:
    """Open or reopen a study. This comes before its next image is acknowledged."""
    values = {
        **labels,
        # Cut to what PostgreSQL can index, in any script.
        "search": searchable(" ".join(labels[name] for name in _SEARCHED))[:320],
        "state": State.RECEIVING,
        "last_received_at": now(),
        "due_at": due_at,
        "has_images": True,
        "allow_partial": False,
    }
    new = insert(studies).values(key=key, first_received_at=now(), **values)
    [study_id] = change(db, studies.c.key == key, **values, **_AFRESH) or list(
        db.scalars(new.returning(studies.c.id))
    )
    if sender not in senders_of(db, study_id):
        db.execute(insert(senders).values(study_id=study_id, ae_title=sender))
    return study_id


def senders_of(db: Connection, study_id: int) -> set[str]:
    return set(db.scalars(select(senders.c.ae_title).where(senders.c.study_id == study_id)))


def set_deadline(db: Connection, study_id: int, last_image_at: datetime, due_at: datetime) -> None:
    change(db, studies.c.id == study_id, last_received_at=last_image_at, due_at=due_at)


def complete(db: Connection, held: Collection[int]) -> list[int]:
    """Queue the studies whose quiet period is over."""
    return change(
        db,
        studies.c.state == State.RECEIVING,
        studies.c.due_at <= now(),
        studies.c.id.not_in(held),
        state=State.QUEUED,
    )


def claim(db: Connection, running: Collection[int], *, retries: bool) -> Job | None:
    """Take the next study. One that has failed before waits behind those that have not."""
    waiting = (
        select(*(studies.c[name] for name in Job.__annotations__))
        .where(studies.c.state == State.QUEUED, studies.c.due_at <= now())
        .where(studies.c.id.not_in(running))
        .order_by(studies.c.attempts, studies.c.due_at)
    )
    if not retries:
        waiting = waiting.where(studies.c.attempts == 0)
    row = db.execute(waiting.limit(1).with_for_update()).first()
    if row is None:
        return None
    change(db, studies.c.id == row.id, state=State.ANALYZING)
    return Job(*row)


def conclude(db: Connection, job: Job, state: State, **values: object) -> bool:
    """End a job. Returns False, and changes nothing, if images have come since it began."""
    current = (studies.c.id == job.id, studies.c.revision == job.revision)
    return bool(change(db, *current, state=state, **values))


def release_orphans(db: Connection, running: Collection[int]) -> None:
    """Queue again what is marked as being analyzed, though no analysis is running."""
    orphan = (studies.c.state == State.ANALYZING, studies.c.id.not_in(running))
    change(
        db,
        *orphan,
        studies.c.interruptions >= MAX_INTERRUPTIONS - 1,
        state=State.FAILED,
        reason=f"The analysis was cut off {MAX_INTERRUPTIONS} times; it may be stopping the node",
    )
    change(db, *orphan, state=State.QUEUED, interruptions=studies.c.interruptions + 1)


def restart_timers(db: Connection, due_at: datetime) -> None:
    """Time that the node was down was not quiet: senders could not reach it."""
    change(db, studies.c.state == State.RECEIVING, due_at=due_at)


def requeue(db: Connection, *where: ColumnElement[bool], allow_partial: bool = False) -> list[int]:
    """Analyze again, whether or not the images have changed."""
    return change(
        db,
        *where,
        studies.c.has_images,
        state=State.QUEUED,
        due_at=now(),
        fingerprint=None,
        allow_partial=allow_partial,
        **_AFRESH,
    )


def last_received(db: Connection) -> dict[str, datetime]:
    """For each study that should have images in the spool, when the last one came."""
    query = select(studies.c.key, studies.c.last_received_at).where(studies.c.has_images)
    return {row.key: row.last_received_at for row in db.execute(query)}


def expire_one(db: Connection, finished_before: datetime) -> tuple[int, str] | None:
    """Mark one study's images as deleted, and return its ID and key."""
    row = db.execute(
        select(studies.c.id, studies.c.key)
        .where(studies.c.has_images, studies.c.finished_at <= finished_before)
        .where(studies.c.state.in_((State.DONE, State.DISCARDED)))
        .limit(1)
        .with_for_update()
    ).first()
    if row is None:
        return None
    change(db, studies.c.id == row.id, has_images=False)
    return row.id, row.key
