"""What an operator can change, whether or not the node is running."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select

from service.node.ledger import outbox
from service.node.ledger.schema import (
    FINAL,
    NEEDS_ATTENTION,
    OWED,
    DeliveryState,
    State,
    deliveries,
    now,
    results,
    studies,
)
from service.node.ledger.studies import change, requeue

_OWED = deliveries.c.state.in_(OWED)


@dataclass(frozen=True)
class Retried:
    analyses: int
    deliveries: int


def retry_all(db: Connection) -> Retried:
    """Queue every failed analysis, and make every owed delivery due."""
    return Retried(len(requeue(db, studies.c.state == State.FAILED)), _send_again(db))


def retry(db: Connection, study_ids: Collection[int], *, allow_partial: bool = False) -> Retried:
    """Make these studies' owed deliveries due, and analyze them again if their images are here."""
    chosen = (studies.c.id.in_(study_ids), studies.c.state.in_(FINAL))
    analyses = requeue(db, *chosen, allow_partial=allow_partial)
    return Retried(len(analyses), _send_again(db, _of(study_ids)))


def discard(db: Connection, study_ids: Collection[int]) -> int:
    """Give up on studies that need attention, so that retention may delete their images."""
    discarded = change(
        db,
        studies.c.id.in_(study_ids),
        studies.c.state.in_(NEEDS_ATTENTION),
        state=State.DISCARDED,
        finished_at=now(),
    )
    outbox.move(db, _OWED, _of(discarded), state=DeliveryState.CANCELLED, finished_at=now())
    return len(discarded)


def _of(study_ids: Collection[int]) -> ColumnElement[bool]:
    return deliveries.c.result_id.in_(select(results.c.id).where(results.c.study_id.in_(study_ids)))


def _send_again(db: Connection, *where: ColumnElement[bool]) -> int:
    return outbox.move(
        db,
        _OWED,
        *where,
        state=DeliveryState.PENDING,
        attempts=0,
        due_at=now(),
        failing_since=None,
        finished_at=None,
    )
