"""What is owed to each destination: one delivery for each object of each result."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from sqlalchemy import ColumnElement, Connection, exists, insert, select, update

from service.node.ledger.schema import OWED, DeliveryState, State, deliveries, now, results, studies
from service.node.ledger.studies import change, senders_of
from service.node.peers import Destination, Kind

_PENDING = deliveries.c.state == DeliveryState.PENDING


@dataclass(frozen=True)
class Delivery:
    """`path` is relative to the data folder's `results`."""

    id: int
    study_id: int
    study_key: str
    result_number: int
    kind: str
    path: str
    attempts: int
    failing_since: datetime | None


def route(db: Connection, study_id: int, destinations: Mapping[str, Destination]) -> None:
    """Add the deliveries of a study's current result that do not exist yet."""
    of_study = results.c.study_id == study_id
    result = db.execute(select(results).where(of_study).order_by(results.c.number.desc())).all()[0]
    known = db.execute(select(deliveries).join(results).where(of_study)).all()
    senders = senders_of(db, study_id)
    for name, destination in destinations.items():
        earlier = [row for row in known if row.destination == name]
        if destination.calling_ae_titles and senders.isdisjoint(destination.calling_ae_titles):
            continue
        # Whoever was told of a flag also gets the result that withdraws it.
        if destination.flagged_only and not result.flagged and not earlier:
            continue
        owed = set(destination.objects).intersection(result.files)
        owed -= {row.kind for row in earlier if row.result_id == result.id}
        # In this order, the SR arrives after the objects that it refers to.
        for kind in sorted(owed, key=get_args(Kind).index):
            db.execute(
                insert(deliveries).values(
                    result_id=result.id,
                    destination=name,
                    kind=kind,
                    state=DeliveryState.PENDING,
                    due_at=now(),
                )
            )
    settle(db, study_id)


def next_batch(db: Connection, destination: str) -> list[Delivery]:
    """The due objects of one result. A result never overtakes the one that it supersedes."""
    older, older_result = deliveries.alias(), results.alias()
    overtakes = exists().where(
        older_result.c.study_id == results.c.study_id,
        older_result.c.number < results.c.number,
        older.c.result_id == older_result.c.id,
        older.c.destination == destination,
        older.c.state == DeliveryState.PENDING,
    )
    due = (_PENDING, deliveries.c.destination == destination, deliveries.c.due_at <= now())
    first = select(results.c.id).join(deliveries).where(*due, ~overtakes)
    result_id = db.scalar(first.order_by(deliveries.c.due_at).limit(1))
    if result_id is None:
        return []
    result = db.execute(
        select(results, studies.c.key).join(studies).where(results.c.id == result_id)
    ).one()
    rows = select(deliveries).where(*due, deliveries.c.result_id == result_id)
    return [
        Delivery(
            id=row.id,
            study_id=result.study_id,
            study_key=result.key,
            result_number=result.number,
            kind=row.kind,
            path=f"{result.folder}/{result.files[row.kind]}",
            attempts=row.attempts,
            failing_since=row.failing_since,
        )
        for row in db.execute(rows.order_by(deliveries.c.id))
    ]


def finish(db: Connection, delivery: Delivery, state: DeliveryState, reason: str | None) -> None:
    move(
        db,
        deliveries.c.id == delivery.id,
        _PENDING,
        state=state,
        reason=reason,
        attempts=delivery.attempts + 1,
        finished_at=now(),
    )


def postpone(db: Connection, delivery: Delivery, due_at: datetime, reason: str) -> None:
    move(
        db,
        deliveries.c.id == delivery.id,
        _PENDING,
        reason=reason,
        attempts=delivery.attempts + 1,
        due_at=due_at,
        failing_since=delivery.failing_since or now(),
    )


def fail_unknown(db: Connection, destinations: Collection[str]) -> None:
    """Make it visible when nobody will send a delivery."""
    move(
        db,
        _PENDING,
        deliveries.c.destination.not_in(destinations),
        state=DeliveryState.FAILED,
        reason="This destination is no longer configured",
        finished_at=now(),
    )


def move(db: Connection, *where: ColumnElement[bool], **values: object) -> int:
    """Update deliveries, keep their studies' states in step, and return how many there were."""
    changed = update(deliveries).where(*where).values(values).returning(deliveries.c.result_id)
    result_ids = list(db.scalars(changed))
    for result_id in set(result_ids):
        owner = select(results.c.study_id).where(results.c.id == result_id)
        settle(db, db.execute(owner).scalar_one())
    return len(result_ids)


def settle(db: Connection, study_id: int) -> None:
    """Derive the state of an analyzed study from its deliveries."""
    study = db.execute(select(studies).where(studies.c.id == study_id).with_for_update()).one()
    if study.state not in (State.DELIVERING, State.UNDELIVERED):
        return
    rows = db.execute(
        select(deliveries)
        .join(results)
        .where(results.c.study_id == study_id)
        .where(deliveries.c.state.in_(OWED))
        .order_by(deliveries.c.id)
    ).all()
    if not rows:
        current = (results.c.study_id == study_id, results.c.number == study.result_number)
        reason = db.scalar(select(results.c.reason).where(*current))
        change(db, studies.c.id == study_id, state=State.DONE, reason=reason, finished_at=now())
        return
    waiting = any(row.state == DeliveryState.PENDING for row in rows)
    reasons = dict.fromkeys(f"{row.destination}: {row.reason}" for row in rows if row.reason)
    change(
        db,
        studies.c.id == study_id,
        state=State.DELIVERING if waiting else State.UNDELIVERED,
        reason="; ".join(reasons) or None,
    )
