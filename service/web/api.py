"""The JSON API. The pages call these same functions."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, ConfigDict, Field

from service.logs import log
from service.node.ledger import flags, operator
from service.node.ledger.flags import Flag
from service.node.ledger.operator import Retried
from service.node.ledger.schema import Decision
from service.web import corrections, queue, study, trends, worklist
from service.web.site import Here, Id, api_caller

router = APIRouter(prefix="/api", dependencies=[Depends(api_caller)])

_MEDIA_TYPES = {".dcm": "application/dicom", ".json": "application/json", ".png": "image/png"}

Note = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]
Name = Annotated[str, Field(max_length=64, pattern=r"^[^\x00-\x1f]*$")]


class NewReview(BaseModel):
    """`open` takes an earlier decision back. Every review is kept."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    decision: Decision
    note: Note = ""
    reviewer: Name = ""


@dataclass(frozen=True)
class CorrectionList:
    total: int
    page: int
    per_page: int
    corrections: list[corrections.Correction]


@router.get("/studies", tags=["studies"])
def list_studies(site: Here, choice: Annotated[worklist.Filter, Query()]) -> worklist.Worklist:
    """Studies with an open flag first, then the newest."""
    with site.node.ledger.read() as db:
        return worklist.search(db, choice)


@router.get("/studies/{study_id}", tags=["studies"])
def get_study(site: Here, study_id: Id) -> study.Detail:
    """A study with its current result, flags and deliveries."""
    with site.node.ledger.read() as db:
        return study.detail(db, site.node.folder, study_id)


@router.get("/studies/{study_id}/files/{kind}", tags=["studies"], response_class=FileResponse)
def get_file(site: Here, study_id: Id, kind: study.FileKind) -> FileResponse:
    """One file of the current result."""
    with site.node.ledger.read() as db:
        path = study.result_files(db, site.node.folder, study_id).get(kind)
    if path is None:
        raise HTTPException(404, "The study's current result has no such file")
    name = f"study-{study_id}-{path.name}"
    return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix], filename=name)


@router.post("/studies/{study_id}/retry", tags=["studies"])
def retry_study(site: Here, study_id: Id) -> Retried:
    """Send what is owed, and analyze again if the images are still there."""
    with site.node.ledger.write() as db:
        return operator.retry(db, [study.entry(db, study_id).id])


@router.post("/flags/{flag_id}/reviews", tags=["review"], status_code=201)
def review_flag(site: Here, flag_id: Id, review: NewReview) -> Flag:
    """Confirm, dismiss or reopen a flag."""
    with site.node.ledger.write() as db:
        flag = flags.review(db, flag_id, review.decision, review.note, review.reviewer)
    if flag is None:
        raise HTTPException(404, "No current result has this flag; a newer one may have cleared it")
    log.info("flag_reviewed", study=flag.study_id, check=flag.name, decision=flag.decision.value)
    return flag


@router.get("/corrections", tags=["review"])
def list_corrections(site: Here, paging: Annotated[worklist.Paging, Query()]) -> CorrectionList:
    """Confirmed flags whose header value has not been corrected."""
    with site.node.ledger.read() as db:
        found = corrections.confirmed(db, paging)
        return CorrectionList(corrections.count(db), paging.page, paging.per_page, found)


@router.get("/corrections.csv", tags=["review"], response_class=Response)
def export_corrections(site: Here) -> Response:
    """The whole correction list, for a spreadsheet."""
    with site.node.ledger.read() as db:
        content = corrections.as_csv(corrections.confirmed(db))
    headers = {"Content-Disposition": 'attachment; filename="corrections.csv"'}
    return Response(content, media_type="text/csv", headers=headers)


@router.get("/trends", tags=["node"])
def get_trends(site: Here, period: Annotated[trends.Period, Query()]) -> trends.Trends:
    """Verdicts by week, check and scanner."""
    with site.node.ledger.read() as db:
        return trends.trends(db, period)


@router.get("/queue", tags=["node"])
def get_queue(site: Here) -> queue.Queue:
    """The backlog, the destinations and the disk."""
    with site.node.ledger.read() as db:
        return queue.queue(db, site.node)


@router.post("/queue/retry", tags=["node"])
def retry_all(site: Here) -> Retried:
    """Queue every failed analysis, and send everything that is owed."""
    with site.node.ledger.write() as db:
        return operator.retry_all(db)
