"""The dashboard's pages and forms."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from service.node.ledger import reports
from service.node.ledger.schema import Decision
from service.web import api, queue, study, trends, worklist
from service.web.rendering import page
from service.web.site import FormSender, Here, Id, signed_in
from service.web.slices import Slice
from service.web.viewer import shown_series

router = APIRouter(include_in_schema=False, dependencies=[Depends(signed_in)])


@router.get("/")
def worklist_page(
    request: Request, site: Here, choice: Annotated[worklist.Filter, Query()]
) -> Response:
    with site.node.ledger.read() as db:
        counts = reports.count_studies(db)
        groups = {
            name: sum(counts.get(state, 0) for state in states)
            for name, states in worklist.STATE_GROUPS.items()
        }
        return page(
            request,
            "worklist.html",
            choice=choice,
            found=worklist.search(db, choice),
            scanners=worklist.scanners(db),
            totals={"all": sum(counts.values()), "open": queue.count_to_review(db), **groups},
        )


@router.get("/studies/{study_id}")
def study_page(request: Request, site: Here, study_id: Id) -> Response:
    detail = api.get_study(site, study_id)
    with site.node.ledger.read() as db:
        following = worklist.next_to_review(db, study_id)
    shown = shown_series(detail.result) if detail.result else None
    return page(request, "study.html", detail=detail, shown=shown, following=following)


@router.get("/studies/{study_id}/slices")
def slices(site: Here, study_id: Id) -> list[Slice]:
    with site.node.ledger.read() as db:
        entry = study.entry(db, study_id)
        paths = study.result_files(db, site.node.folder, study_id)
        spool = study.spool_of(db, site.node.folder, study_id)
    result = study.read_result(paths)
    series = shown_series(result) if result else None
    if series is None or not entry.has_images:
        raise HTTPException(404, "This study has no CT slices to show")
    version = entry.result_number, entry.last_received_at
    return site.viewer.slices(spool, series, paths.get("seg"), version)


@router.post("/studies/{study_id}/retry")
def retry_study(site: Here, study_id: Id, _: FormSender) -> Response:
    api.retry_study(site, study_id)
    return RedirectResponse(f"/studies/{study_id}#delivery", 303)


@router.post("/flags/{flag_id}/reviews")
def review_flag(
    site: Here,
    flag_id: Id,
    session: FormSender,
    decision: Annotated[Decision, Form()],
    note: Annotated[api.Note, Form()] = "",
) -> Response:
    review = api.NewReview(decision=decision, note=note, reviewer=session.name)
    flag = api.review_flag(site, flag_id, review)
    return RedirectResponse(f"/studies/{flag.study_id}#flag-{flag.id}", 303)


@router.get("/corrections")
def corrections_page(
    request: Request, site: Here, paging: Annotated[worklist.Paging, Query()]
) -> Response:
    return page(request, "corrections.html", found=api.list_corrections(site, paging))


@router.get("/trends")
def trends_page(
    request: Request, site: Here, period: Annotated[trends.Period, Query()]
) -> Response:
    return page(request, "trends.html", period=period, trends=api.get_trends(site, period))


@router.get("/queue")
def queue_page(request: Request, site: Here) -> Response:
    stuck = api.list_studies(site, worklist.Filter(state="attention", per_page=20))
    view, problems = api.get_queue(site), site.node.problems()
    return page(request, "queue.html", queue=view, stuck=stuck, problems=problems)


@router.post("/queue/retry")
def retry_all(site: Here, _: FormSender) -> Response:
    api.retry_all(site)
    return RedirectResponse("/queue", 303)
