"""Everything that is known about one study."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from fastapi import HTTPException
from sqlalchemy import Connection, select

from dicom_sr.errors import ResultError
from dicom_sr.result_json import from_json
from dicom_sr.results import SliceMeasures, StudyResult
from service.node.folder import DataFolder
from service.node.ledger.results import history
from service.node.ledger.schema import DeliveryState, deliveries, results, studies
from service.node.ledger.studies import senders_of
from service.node.peers import Kind
from service.web.worklist import Entry, entries

FileKind = Literal[Kind, "picture"]

_MAX_VISITS = 12


@dataclass(frozen=True)
class Sent:
    """One object of one result, on its way to one destination. `kind` is as in `files`."""

    result_number: int
    destination: str
    kind: str
    state: DeliveryState
    reason: str | None
    attempts: int
    due_at: datetime
    finished_at: datetime | None


@dataclass(frozen=True)
class Visit:
    study_id: int
    study_date: str
    l3: SliceMeasures


@dataclass(frozen=True)
class Detail:
    """`result` is null before the first analysis, and if its file cannot be read.

    `earlier` holds measurements under the same patient ID and name, the latest first.
    """

    study: Entry
    senders: list[str]
    result: StudyResult | None
    files: list[str]
    deliveries: list[Sent]
    earlier: list[Visit]


def entry(db: Connection, study_id: int) -> Entry:
    if found := entries(db, [study_id]).get(study_id):
        return found
    raise HTTPException(404, "There is no such study")


def detail(db: Connection, folder: DataFolder, study_id: int) -> Detail:
    study = entry(db, study_id)
    paths = result_files(db, folder, study_id)
    return Detail(
        study=study,
        senders=sorted(senders_of(db, study_id)),
        result=read_result(paths),
        files=list(paths),
        deliveries=_deliveries(db, study_id),
        earlier=_earlier(db, folder, study),
    )


def result_files(db: Connection, folder: DataFolder, study_id: int) -> dict[str, Path]:
    """The files of the current result that are still there, by kind."""
    return {
        kind: path
        for result in history(db, study_id)[-1:]
        for kind, name in {**result.files, "picture": "summary.png"}.items()
        if (path := folder.results / result.folder / name).exists()
    }


def read_result(paths: dict[str, Path]) -> StudyResult | None:
    try:
        return from_json(paths["json"].read_bytes())
    except (KeyError, OSError, ResultError):
        return None


def spool_of(db: Connection, folder: DataFolder, study_id: int) -> Path:
    key: str = db.execute(select(studies.c.key).where(studies.c.id == study_id)).scalar_one()
    return folder.spool / key


def _deliveries(db: Connection, study_id: int) -> list[Sent]:
    query = select(deliveries, results.c.number).join(results).where(results.c.study_id == study_id)
    return [
        Sent(
            result_number=row.number,
            destination=row.destination,
            kind=row.kind,
            state=DeliveryState(row.state),
            reason=row.reason,
            attempts=row.attempts,
            due_at=row.due_at,
            finished_at=row.finished_at,
        )
        for row in db.execute(query.order_by(results.c.number.desc(), deliveries.c.id))
    ]


def _earlier(db: Connection, folder: DataFolder, study: Entry) -> list[Visit]:
    """The name must match too, since two sites can give out the same ID."""
    if not study.patient_id:
        return []
    query = (
        select(studies.c.id, studies.c.study_date)
        .where(studies.c.patient_id == study.patient_id, studies.c.id != study.id)
        .where(studies.c.patient_name == study.patient_name)
        .where(studies.c.study_date != "", studies.c.study_date <= study.study_date)
        .order_by(studies.c.study_date.desc(), studies.c.id.desc())
    )
    return [
        Visit(row.id, row.study_date, series.composition.l3)
        for row in db.execute(query.limit(_MAX_VISITS)).all()
        if (result := read_result(result_files(db, folder, row.id)))
        for series in result.series
        if series.composition and series.composition.l3
    ]
