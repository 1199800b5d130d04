"""The results of a study, each superseding the one before."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, insert, select

from dicom_sr.results import StudyResult
from service.node.ledger.schema import checks, now, results, studies
from service.node.ledger.studies import change


@dataclass(frozen=True)
class Result:
    study_id: int
    number: int
    identity: str
    folder: str
    files: Mapping[str, str]
    flagged: bool
    reason: str | None


def history(db: Connection, study_id: int) -> list[Result]:
    """A study's results, the current one last."""
    query = select(*(results.c[name] for name in Result.__annotations__))
    rows = db.execute(query.where(results.c.study_id == study_id).order_by(results.c.number))
    return [Result(*row) for row in rows]


def add(db: Connection, result: Result, content: StudyResult) -> None:
    result_id = db.scalar(
        insert(results).values(**asdict(result), created_at=now()).returning(results.c.id)
    )
    rows = [
        {
            "result_id": result_id,
            "series_uid": series.series_uid.replace("\0", ""),
            "name": name,
            "verdict": check.verdict,
            **_columns("header", check.header),
            **_columns("estimate", check.estimate),
        }
        for series in content.series
        for name, check in series.checks.items()
    ]
    if rows:
        db.execute(insert(checks), rows)
    change(db, studies.c.id == result.study_id, result_number=result.number, flagged=result.flagged)


def _columns(prefix: str, value: float | str | None) -> dict[str, float | str | None]:
    if isinstance(value, str):
        return {f"{prefix}_number": None, f"{prefix}_text": value.replace("\0", "")}
    return {f"{prefix}_number": value, f"{prefix}_text": None}
