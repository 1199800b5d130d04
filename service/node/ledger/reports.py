"""Views of the ledger. They hold no patient name, patient ID or accession number."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, func, select

from service.node.folder import DataFolder
from service.node.ledger.schema import DeliveryState, State, deliveries, results, studies


@dataclass(frozen=True)
class Study:
    """`result_dir` holds the current result, the study's `result_number`th."""

    id: int
    study_uid: str
    state: State
    reason: str | None
    flagged: bool
    last_received_at: datetime
    has_images: bool
    result_number: int | None
    result_dir: Path | None


def find(db: Connection, folder: DataFolder, reference: str) -> list[Study]:
    """The studies with this ledger ID or Study Instance UID."""
    if reference.isdecimal() and len(reference) < 10:
        return _studies(db, folder, studies.c.id == int(reference))
    return _studies(db, folder, studies.c.study_uid == reference)


def latest(
    db: Connection, folder: DataFolder, states: Collection[State], limit: int | None = None
) -> list[Study]:
    return _studies(db, folder, studies.c.state.in_(states), limit)


def count_studies(db: Connection) -> dict[str, int]:
    rows = db.execute(select(studies.c.state, func.count()).group_by(studies.c.state))
    return {row[0]: row[1] for row in rows}


def count_deliveries(db: Connection, configured: Collection[str]) -> dict[str, dict[str, int]]:
    """Objects by destination and state, with zeros for the configured destinations.

    Stepping through the index pair by pair is several times quicker than grouping a large ledger.
    """
    nothing: dict[str, int] = dict.fromkeys(DeliveryState, 0)
    counts = {name: {**nothing} for name in configured}
    for state in DeliveryState:
        first = select(func.min(deliveries.c.destination)).where(deliveries.c.state == state)
        name = db.scalar(first)
        while name is not None:
            rows = select(func.count()).select_from(deliveries)
            count = db.execute(rows.filter_by(state=state, destination=name)).scalar_one()
            counts.setdefault(name, {**nothing})[state] = count
            name = db.scalar(first.where(deliveries.c.destination > name))
    return counts


def _studies(
    db: Connection, folder: DataFolder, where: ColumnElement[bool], limit: int | None = None
) -> list[Study]:
    current = (results.c.study_id == studies.c.id) & (results.c.number == studies.c.result_number)
    query = select(studies, results.c.folder).outerjoin(results, current).where(where)
    return [
        Study(
            id=row.id,
            study_uid=row.study_uid,
            state=State(row.state),
            reason=row.reason,
            flagged=row.flagged,
            last_received_at=row.last_received_at,
            has_images=row.has_images,
            result_number=row.result_number,
            result_dir=folder.results / row.folder if row.folder else None,
        )
        for row in db.execute(query.order_by(studies.c.id.desc()).limit(limit))
    ]
