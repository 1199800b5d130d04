"""Takes complete studies to the workers, and records what comes back."""

import hashlib
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from datetime import timedelta
from pathlib import Path

from dicom_sr.results import Status
from service.analysis.output import StudyOutput
from service.analysis.settings import AnalysisSettings
from service.cluster import ClusterError
from service.errors import HabitusError
from service.logs import describe, log
from service.node import meters, shelf
from service.node.folder import DataFolder
from service.node.ledger import outbox, results, studies
from service.node.ledger.database import Ledger, LedgerError
from service.node.ledger.schema import State, now
from service.node.ledger.studies import Job
from service.settings import Settings

Analyze = Callable[[Sequence[Path], Path, AnalysisSettings, Path | None], StudyOutput]


class Dispatcher:
    def __init__(
        self,
        settings: Settings,
        folder: DataFolder,
        ledger: Ledger,
        executor: Executor,
        analyze: Analyze,
        on_result: Callable[[], None],
    ) -> None:
        self.stopping = self.has_analyzed = False
        self._settings, self._folder, self._ledger = settings, folder, ledger
        self._executor, self._analyze, self._on_result = executor, analyze, on_result
        self._running: set[int] = set()
        self._lock = threading.Lock()
        # Models and settings can change at a restart, so a fingerprint lasts for one run.
        self._run_id = uuid.uuid4().hex

    def step(self, *, retries: bool) -> bool:
        """Analyze one study, if one is waiting. `retries` admits those that have failed before."""
        with self._lock:
            with self._ledger.write() as db:
                studies.release_orphans(db, self._running)
                job = studies.claim(db, self._running, retries=retries)
            if job is None:
                return False
            self._running.add(job.id)
        out_dir = self._folder.scratch_path()
        try:
            self._process(job, out_dir)
        except LedgerError:
            raise
        except Exception as error:
            self._fail(job, error)
        finally:
            shutil.rmtree(out_dir, ignore_errors=True)
            with self._lock:
                self._running.remove(job.id)
        return True

    def _process(self, job: Job, out_dir: Path) -> None:
        started = time.monotonic()
        images = sorted((self._folder.spool / job.key).glob("*.dcm"))
        if not images:
            raise shelf.IncompleteError("No image of this study is in the spool. Send it again")
        with self._ledger.read() as db:
            history = results.history(db, job.id)
        fingerprint = self._fingerprint(images)
        new = None
        if fingerprint != job.fingerprint:
            output = self._run(
                images, out_dir, shelf.predecessor(self._folder, job, history, images)
            )
            if not history or history[-1].identity != output.identity:
                new = shelf.shelve(self._folder, job, len(history) + 1, images, output, out_dir)
        with self._ledger.write() as db:
            current = studies.conclude(db, job, State.DELIVERING, fingerprint=fingerprint)
            if current:
                if new is not None:
                    results.add(db, new, output.result)
                outbox.route(db, job.id, self._settings.all_destinations)
        if not current:
            if new is not None:
                shutil.rmtree(self._folder.results / new.folder)
            log.info("analysis_overtaken", study=job.id)
            return
        self._on_result()
        meters.ANALYSES.labels("unchanged" if new is None else "new").inc()
        if new is None:
            log.info("study_unchanged", study=job.id)
        else:
            seconds = round(time.monotonic() - started, 2)
            meters.ANALYSIS_SECONDS.observe(seconds)
            log.info(
                "study_analyzed",
                study=job.id,
                result=new.number,
                images=len(images),
                flagged=new.flagged,
                seconds=seconds,
            )

    def _run(self, images: list[Path], out_dir: Path, predecessor: Path | None) -> StudyOutput:
        out_dir.mkdir(0o700)
        settings = self._settings.analysis
        output = self._executor.submit(
            self._analyze, images, out_dir, settings, predecessor
        ).result()
        self.has_analyzed = True
        statuses = {series.status for series in output.result.series}
        if Status.FAILED in statuses and Status.ANALYZED not in statuses:
            raise _UnusableError(shelf.why_unused(output.result))
        return output

    def _fail(self, job: Job, error: Exception) -> None:
        blameless = self.stopping or isinstance(error, ClusterError)
        attempts = job.attempts + (not blameless)
        if isinstance(error, shelf.IncompleteError):
            state = State.INCOMPLETE
        elif isinstance(error, _UnusableError) or attempts >= self._settings.max_attempts:
            state = State.FAILED
        else:
            state = State.QUEUED
        meters.ANALYSES.labels("failed").inc()
        reason = describe(error)
        due_at = now() + timedelta(seconds=self._settings.back_off_seconds(attempts))
        with self._ledger.write() as db:
            studies.conclude(db, job, state, attempts=attempts, reason=reason, due_at=due_at)
        # A series' reasons may quote its header, so they stay in the ledger.
        logged = "No series could be read" if isinstance(error, _UnusableError) else reason
        log.warning(
            "analysis_failed", study=job.id, attempt=attempts, state=state.value, reason=logged
        )

    def _fingerprint(self, images: Sequence[Path]) -> str:
        digest = hashlib.sha256(self._run_id.encode())
        for image in images:
            stat = image.stat()
            digest.update(f"{image.name} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns}".encode())
        return digest.hexdigest()


class _UnusableError(HabitusError):
    """The analysis ran, and would fail on the same files in the same way again."""
