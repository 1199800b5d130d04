"""The correction list: confirmed flags whose header value has not been corrected yet."""

import csv
import io
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from service.node.ledger.schema import Decision, flags
from service.web.worklist import Paging, entries

_CONFIRMED = (flags.c.current, flags.c.decision == Decision.CONFIRMED)


@dataclass(frozen=True)
class Correction:
    """`estimate` is what the images suggest. It is no measurement to put in a record."""

    study_id: int
    patient_id: str
    patient_name: str
    accession: str
    study_date: str
    study_uid: str
    series_uids: list[str]
    scanner: str
    check: str
    header: float | str | None
    estimate: float | str | None
    low: float | None
    high: float | None
    unit: str | None
    reason: str | None
    note: str
    reviewer: str
    reviewed_at: datetime


def count(db: Connection) -> int:
    return db.execute(select(func.count()).where(*_CONFIRMED)).scalar_one()


def confirmed(db: Connection, paging: Paging | None = None) -> list[Correction]:
    """The latest flags first. Without `paging`, all of them."""
    query = select(flags.c.id, flags.c.study_id).where(*_CONFIRMED).order_by(flags.c.id.desc())
    chosen = (paging.of(query) if paging else query).subquery()
    flag_ids = list(db.scalars(select(chosen.c.id).order_by(chosen.c.id.desc())))
    found = {
        flag.id: Correction(
            study_id=study.id,
            patient_id=study.patient_id,
            patient_name=study.patient_name,
            accession=study.accession,
            study_date=study.study_date,
            study_uid=study.study_uid,
            series_uids=flag.series_uids,
            scanner=study.scanner,
            check=flag.name,
            header=flag.check.header,
            estimate=flag.check.estimate,
            low=flag.check.low,
            high=flag.check.high,
            unit=flag.check.unit,
            reason=flag.check.reason,
            note=flag.reviews[-1].note,
            reviewer=flag.reviews[-1].reviewer,
            reviewed_at=flag.reviews[-1].reviewed_at,
        )
        for study in entries(db, select(chosen.c.study_id)).values()
        for flag in study.flags
        if flag.decision is Decision.CONFIRMED
    }
    # A review may have come in between the two queries.
    return [found[id_] for id_ in flag_ids if id_ in found]


def as_csv(corrections: Sequence[Correction]) -> bytes:
    """With a byte order mark, without which Excel misreads names."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(Correction.__annotations__)
    writer.writerows([_cell(value) for value in asdict(row).values()] for row in corrections)
    return text.getvalue().encode("utf-8-sig")


def _cell(value: object) -> object:
    from service.audit.tables import as_text  # Loads Arrow, which only an export should pay for.

    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, list):
        value = " ".join(value)
    return as_text(value) if isinstance(value, str) else value
