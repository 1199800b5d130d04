"""The node's backlog, destinations and disk. None of it is patient data."""

import shutil
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from service.node.ledger import reports
from service.node.ledger.schema import OWED, DeliveryState, State, deliveries, studies
from service.node.node import Node


@dataclass(frozen=True)
class Outbox:
    """`type` is null for a destination that is no longer configured."""

    type: str | None
    objects: dict[DeliveryState, int]
    failing_since: datetime | None
    reason: str | None


@dataclass(frozen=True)
class Queue:
    """`waiting_since` is when the study that has waited longest for a worker became due."""

    studies: dict[State, int]
    to_review: int
    waiting_since: datetime | None
    destinations: dict[str, Outbox]
    free_mb: int
    total_mb: int
    min_free_mb: int


def count_to_review(db: Connection) -> int:
    return db.execute(select(func.count()).where(studies.c.to_review)).scalar_one()


def queue(db: Connection, node: Node) -> Queue:
    counts = reports.count_studies(db)
    types = {name: one.type for name, one in node.settings.all_destinations.items()}
    waiting = select(func.min(studies.c.due_at)).where(studies.c.state == State.QUEUED)
    return Queue(
        studies={state: counts.get(state, 0) for state in State},
        to_review=count_to_review(db),
        waiting_since=db.scalar(waiting),
        destinations={
            name: _outbox(db, name, types.get(name), objects)
            for name, objects in reports.count_deliveries(db, types).items()
        },
        free_mb=node.folder.free_mb(),
        total_mb=shutil.disk_usage(node.folder.root).total // 2**20,
        min_free_mb=node.settings.min_free_mb,
    )


def _outbox(db: Connection, name: str, kind: str | None, counts: dict[str, int]) -> Outbox:
    owed = deliveries.c.state.in_(OWED)
    troubled = (owed, deliveries.c.destination == name, deliveries.c.reason.is_not(None))
    since = func.min(func.coalesce(deliveries.c.failing_since, deliveries.c.finished_at))
    latest = select(deliveries.c.reason).where(*troubled).order_by(deliveries.c.due_at.desc())
    return Outbox(
        type=kind,
        objects={state: counts[state] for state in DeliveryState},
        failing_since=db.scalar(select(since).where(*troubled)),
        reason=db.scalar(latest.limit(1)),
    )
