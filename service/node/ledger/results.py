"""The results of a study, each superseding the one before."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, insert, select

from dicom_sr.results import StudyResult
from service.node.ledger import flags, tallies
from service.node.ledger.schema import now, results, studies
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
    """Make a result the study's current one, in the flags and the trends too."""
    this_study = studies.c.id == result.study_id
    study = db.execute(select(studies).where(this_study)).one()
    week, verdicts = tallies.week_of(study.first_received_at), tallies.verdicts_of(content)
    superseded = select(results).filter_by(study_id=study.id, number=study.result_number)
    for old in db.execute(superseded).all():
        tallies.count(db, week, old.scanner, old.verdicts, -1)
    tallies.count(db, week, study.scanner, verdicts, 1)
    counted = {"scanner": study.scanner, "verdicts": verdicts}
    db.execute(insert(results).values(**asdict(result), **counted, created_at=now()))
    flags.record(db, study.id, content)
    change(db, this_study, result_number=result.number, flagged=result.flagged)
