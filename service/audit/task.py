"""What a worker does with one study: fetch it, analyze it, and return its rows."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dicom_sr.results import Status
from service.analysis.settings import AnalysisSettings
from service.audit import filters
from service.audit.analysis import Analyze
from service.audit.extent import Extent
from service.audit.options import Audit
from service.audit.rows import Row, result_row, unanalyzed_row
from service.audit.sources.archive import place
from service.audit.sources.connect import connect
from service.audit.sources.retrieval import retrieve_study
from service.audit.studies import STUDY_FACTS, Series, Study
from service.errors import HabitusError
from service.logs import describe
from service.node.delivery.choice import transport_for
from service.node.delivery.transport import BusyError, Parcel, RefusedError, UnreachableError


@dataclass(frozen=True)
class Job:
    """Retrieved images go below `images`, or else into a temporary folder of the worker's."""

    audit: Audit
    settings: AnalysisSettings
    ae_title: str
    analyze: Analyze
    images: Path | None


@dataclass(frozen=True)
class Outcome:
    """`fault` is the source's, and may pass. With `refused`, no other study would fare better."""

    rows: list[Row]
    fault: str | None = None
    refused: bool = False
    models: tuple[str, ...] = ()


def audit_study(job: Job, study: Study, last_attempt: bool) -> Outcome:
    """The last attempt makes do with the series that could be fetched."""
    series = study.series
    try:
        with ExitStack() as stack:
            out_dir = None
            if not isinstance(address := job.audit.address, Path):
                folder = stack.enter_context(_scratch(job.images, study))
                out_dir = folder / "results" if job.audit.send_back else None
                with connect(address, job.audit, job.ae_title) as archive:
                    rules = job.settings.selection
                    series = tuple(retrieve_study(archive, study, job.audit, rules, folder))
            elif not all(Path(one.paths[0]).exists() for one in series):
                raise BusyError("The files are gone, or the worker cannot see them")
            if not filters.admits_any(job.audit, (one.facts for one in series)):
                return Outcome([])
            fault = next((one.fault for one in series if one.fault), None)
            if fault and not last_attempt:
                raise BusyError(fault)
            return _analyzed(job, study, [_screened(job.audit, one) for one in series], out_dir)
    except (BusyError, UnreachableError, RefusedError, OSError) as error:
        reason = describe(error)
        rows = failed_rows(job.audit, replace(study, series=series), reason)
        return Outcome(rows, reason, isinstance(error, RefusedError))
    except HabitusError as error:
        return Outcome(failed_rows(job.audit, replace(study, series=series), str(error)))


def failed_rows(audit: Audit, study: Study, reason: str) -> list[Row]:
    series = [_screened(audit, one) for one in study.series or [Series({})]]
    return [_unanalyzed(study, one, reason) for one in _in_order(series)]


@contextmanager
def _scratch(images: Path | None, study: Study) -> Iterator[Path]:
    folder = place(images, study.key) if images else Path(tempfile.mkdtemp())
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _screened(audit: Audit, series: Series) -> Series:
    reason = filters.left_out(audit, series.facts)
    return replace(series, skipped=reason, paths=()) if reason else series


def _in_order(series: Sequence[Series]) -> list[Series]:
    return sorted(series, key=lambda one: one.facts.get("SeriesInstanceUID", ""))


def _facts(study: Study, series: Series) -> dict[str, str]:
    shared = study.facts if study.fault else {k: study.facts.get(k, "") for k in STUDY_FACTS}
    return {**shared, **series.facts}


def _unanalyzed(study: Study, series: Series, reason: str) -> Row:
    status = Status.SKIPPED if series.skipped else Status.FAILED
    return unanalyzed_row(_facts(study, series), status, series.skipped or series.fault or reason)


def _analyzed(job: Job, study: Study, series: Sequence[Series], out_dir: Path | None) -> Outcome:
    fault = next((one.fault for one in series if one.fault), None)
    found = {}
    notes: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    if files := [Path(path) for one in series for path in one.paths]:
        analyzed = job.analyze(files, job.settings, out_dir)
        found = {result.series_uid: result for result in analyzed.result.series}
        notes, models = analyzed.result.notes, analyzed.models
        if analyzed.objects and not fault:
            notes += tuple(_send_back(job, study, analyzed.objects))
    rows = []
    for one in _in_order(series):
        result = found.get(one.facts.get("SeriesInstanceUID", "")) if one.paths else None
        if result is None:
            rows.append(_unanalyzed(study, one, "No image of the series could be read"))
            continue
        extent = analyzed.extent if result.composition else Extent()
        rows.append(result_row(_facts(study, one), result, (*one.notes, *notes), extent))
    return Outcome(rows, fault, models=models)


def _send_back(job: Job, study: Study, objects: Mapping[str, Path]) -> Iterator[str]:
    """Yields a note for each object that the archive will not take."""
    address = job.audit.address
    assert not isinstance(address, Path)
    with transport_for(address, job.ae_title).connect() as send:
        for kind in address.objects:
            try:
                if kind in objects:
                    send(Parcel(objects[kind], study.key, 1))
            except RefusedError as error:
                yield f"The {kind} was not sent back: {error}"
