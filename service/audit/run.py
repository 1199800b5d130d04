"""An audit from start to end: find the studies, analyze them, write the tables and the report."""

import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from rich.progress import Progress

from service.analysis import in_worker
from service.audit import analysis
from service.audit.context import Context, now_and_then
from service.audit.dispatch import Dispatcher
from service.audit.export import Summary, export
from service.audit.finding import SearchReport, find_studies
from service.audit.folder import AuditFolder
from service.audit.listing import open_listing
from service.audit.options import Audit
from service.audit.pace import Pace
from service.audit.progress import progress_bar
from service.audit.pseudonyms import Pseudonyms
from service.audit.store import open_store
from service.audit.study_list import read_study_list
from service.audit.task import Job
from service.cluster import Cluster
from service.errors import HabitusError
from service.logs import describe, log
from service.node.files import make_folder
from service.settings import Settings
from service.workers import WorkerError, Workers

T = TypeVar("T")

_RECOUNT_SECONDS = 5.0


@dataclass(frozen=True)
class Count:
    """`images` is None if the archive does not count them."""

    studies: int
    images: int | None
    search: SearchReport


def run_audit(
    audit: Audit,
    settings: Settings,
    *,
    executor: Executor | None = None,
    stop: threading.Event | None = None,
    progress: Progress | None = None,
    retry_failed: bool = False,
    report_only: bool = False,
    analyze: analysis.Analyze = analysis.analyze,
    warm_up: Callable[[], object] = in_worker.warm_up,
) -> Summary:
    """Raises `HabitusError` if the audit cannot go on; what is finished by then is kept.

    An `executor` takes the place of local processes, and stays the caller's to shut down.
    `analyze` and `warm_up` run in the workers, so they must be picklable.
    """
    _check_folders(audit)
    folder = AuditFolder(audit.out)
    pseudonyms = Pseudonyms.from_file(audit.pseudonym_key)
    wanted = read_study_list(audit.study_list) if audit.study_list else None
    with _explained(folder.root), ExitStack() as stack:
        if folder.unfinished.exists() and not folder.results.exists():
            raise HabitusError(f"{folder.unfinished} is not an audit's; give another folder")
        make_folder(folder.root)
        store = stack.enter_context(open_store(folder.results))
        if changed := store.differences(_about(audit, settings, pseudonyms)):
            # Another key also gives the source another pseudonym.
            what = "pseudonym key" if "pseudonym key" in changed else " and ".join(changed)
            raise HabitusError(
                f"{folder.root} holds an audit that differs in its {what}; "
                "give the same as before, or another folder"
            )
        make_folder(folder.unfinished)
        shutil.rmtree(folder.images, ignore_errors=True)
        make_folder(folder.images)
        with ExitStack() as running:
            running.callback(shutil.rmtree, folder.images, ignore_errors=True)
            listing = running.enter_context(open_listing(folder.listing, audit.seed, pseudonyms))
            context = running.enter_context(_context(audit, settings, executor, stop, progress))
            search = find_studies(context, listing, wanted)
            shared = audit.move_to or not isinstance(executor, Cluster)
            images = folder.images if shared and not isinstance(audit.address, Path) else None
            job = Job(audit, settings.analysis, context.ae_title, analyze, images)
            dispatcher = Dispatcher(context, job, listing, store, pseudonyms)
            pending = sum(1 for _ in dispatcher.pending(retry_failed))
            if pending and not report_only:
                # The other workers load their models meanwhile.
                for _ in range(min(pending, context.slots()) - 1):
                    context.executor.submit(warm_up)
                _ask_worker(context, warm_up)
                if images:
                    _check_shared(context, images)
                dispatcher.run(pending, retry_failed)
                pending = 0
            summary = export(context, folder, listing, store, search, pending)
        if not pending:
            shutil.rmtree(folder.unfinished)
    return summary


def count_studies(
    audit: Audit,
    settings: Settings,
    *,
    executor: Executor | None = None,
    stop: threading.Event | None = None,
    progress: Progress | None = None,
) -> Count:
    """Find the studies, but retrieve nothing and leave the audit's folder alone."""
    _check_folders(audit)
    wanted = read_study_list(audit.study_list) if audit.study_list else None
    with (
        tempfile.TemporaryDirectory() as scratch,
        _explained(Path(scratch)),
        open_listing(Path(scratch, "listing"), audit.seed, Pseudonyms()) as listing,
        _context(audit, settings, executor, stop, progress) as context,
    ):
        search = find_studies(context, listing, wanted)
        studies, images, uncounted = 0, 0, False
        for study in listing:
            if not study.fault:
                studies, images = studies + 1, images + (study.images or 0)
                uncounted |= study.images is None
        if damaged := len(listing) - studies:
            search.notes.append(f"{damaged} folder(s) hold files that cannot be read.")
        return Count(studies, None if uncounted else images, search)


def _check_folders(audit: Audit) -> None:
    if not isinstance(root := audit.address, Path):
        return
    try:
        os.scandir(root).close()
    except OSError as error:
        raise HabitusError(
            f"Cannot list {root}: {describe(error)}. A source is a folder, AET@HOST:PORT or a URL"
        ) from None
    if audit.out.resolve() == root.resolve():
        raise HabitusError("The source is only read, so the audit needs a folder of its own")


def _about(audit: Audit, settings: Settings, pseudonyms: Pseudonyms) -> dict[str, object]:
    """What shapes a study's rows. The dates, the list and the sample only choose among studies."""
    address = audit.address
    source = str(address.resolve()) if isinstance(address, Path) else audit.source
    return {
        "source": pseudonyms.of("source", source.partition("?")[0].rstrip("/")),
        "pseudonym key": pseudonyms.of("key", ""),
        "modalities": sorted(set(audit.modalities)),
        "stations": sorted({name.casefold() for name in audit.stations}),
        "sending back": audit.send_back,
        "analysis settings": settings.analysis.model_dump(mode="json"),
    }


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise HabitusError(f"Another audit is running in {folder}") from None
        raise HabitusError(f"Cannot use the database in {folder}: {error}") from None
    except OSError as error:
        raise HabitusError(f"Cannot write to {folder}: {describe(error)}") from None


@contextmanager
def _context(
    audit: Audit,
    settings: Settings,
    executor: Executor | None,
    stop: threading.Event | None,
    progress: Progress | None,
) -> Iterator[Context]:
    def on_pause(until: datetime | None) -> None:
        if until:
            log.info("audit_paused", until=f"{until:%a %H:%M}")
        else:
            log.info("audit_resumed")

    count = audit.workers or settings.workers
    with ExitStack() as stack:
        if executor is None:
            executor = stack.enter_context(
                Workers(
                    count,
                    timeout_seconds=settings.worker_timeout_seconds,
                    memory_mb=settings.worker_memory_mb,
                )
            )
        slots = _cluster_slots(executor, audit) if isinstance(executor, Cluster) else lambda: count
        pace = Pace(audit, stop or threading.Event(), on_pause)
        if progress is None:
            progress = progress_bar(shown=False)
        context = Context(audit, settings, executor, slots, pace, progress)
        if isinstance(executor, Cluster) and isinstance(address := audit.address, Path):
            _check_shared(context, address)
        yield context


def _cluster_slots(cluster: Cluster, audit: Audit) -> Callable[[], int]:
    """As many as the cluster has threads, however it grows, and no more than `workers`."""

    def count() -> int:
        threads = cluster.slots()
        if not threads:
            log.warning("waiting_for_cluster_workers")
        return max(min(threads, audit.workers or threads), 1)

    return now_and_then(count, _RECOUNT_SECONDS)


def _ask_worker(context: Context, task: Callable[[], T]) -> T:
    """A worker that cannot do this could do nothing, which must not pass for bad studies."""
    future = context.executor.submit(task)
    while not wait([future], 0.2).done:
        context.pace.sleep()
    try:
        return future.result()
    except WorkerError as error:
        raise HabitusError(f"A worker cannot start: {error}") from None


def _check_shared(context: Context, path: Path) -> None:
    if path.exists() and not _ask_worker(context, partial(os.path.exists, path)):
        raise HabitusError(f"The workers cannot see {path}; mount it there under the same path")
