"""Takes the listed studies that have no result yet to the workers, and stores what comes back."""

import shutil
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path

from dicom_sr.results import Status
from service.audit.context import Context
from service.audit.finding import ping
from service.audit.listing import Listing
from service.audit.pseudonyms import Pseudonyms
from service.audit.pump import Attempt, pump
from service.audit.rows import Row
from service.audit.sources.archive import place
from service.audit.sources.connect import connect
from service.audit.sources.dimse import move_listener
from service.audit.store import State, Store
from service.audit.studies import Study
from service.audit.task import Job, Outcome, audit_study, failed_rows
from service.errors import HabitusError
from service.logs import log
from service.node.delivery.transport import UnreachableError
from service.node.peers import DicomDestination
from service.workers import WorkerError

# When this many studies could not be fetched, and none could, the set-up is at fault.
_FAULTS_BEFORE_GIVING_UP = 10
_LOG_SECONDS = 60


class Dispatcher:
    def __init__(
        self, context: Context, job: Job, listing: Listing, store: Store, pseudonyms: Pseudonyms
    ) -> None:
        self._context, self._job = context, job
        self._listing, self._store, self._pseudonyms = listing, store, pseudonyms
        self._faults: list[str] | None = None if store.has_fetched_any() else []
        self._logged = time.monotonic()

    def pending(self, retry_failed: bool) -> Iterator[Study]:
        settled = {State.DONE} if retry_failed else {State.DONE, State.FAILED}
        for study in self._listing:
            self._context.pace.sleep()
            if self._store.state_of(self._listing.stored_as(study), study.version) in settled:
                continue
            if study.fault:
                self._save(study, failed_rows(self._job.audit, study, study.fault))
            else:
                yield study

    def run(self, count: int, retry_failed: bool) -> None:
        """`count` is how many are pending."""
        context, audit, total = self._context, self._context.audit, len(self._listing)
        self._bar = context.progress.add_task("Analyzing", total=total, completed=total - count)
        with ExitStack() as stack:
            if audit.move_to and self._job.images:
                address = DicomDestination.from_address(audit.move_to)
                tls = context.settings.tls if audit.tls else None
                stack.enter_context(
                    move_listener(address, self._job.images, audit.timeout_seconds, tls)
                )
            pump(
                self.pending(retry_failed),
                self._submit,
                self._settle,
                slots=context.slots,
                may_start=context.pace.take_study,
                pace=context.pace,
            )
        self._give_up_after(1)

    def _is_last(self, attempt: Attempt[Study]) -> bool:
        return attempt.number >= self._context.settings.max_attempts

    def _submit(self, attempt: Attempt[Study]) -> Future[Outcome]:
        task = partial(audit_study, self._job, attempt.item, self._is_last(attempt))
        return self._context.executor.submit(task)

    def _settle(self, attempt: Attempt[Study], done: Future[Outcome]) -> Attempt[Study] | None:
        study, crashed = attempt.item, False
        if self._job.images:  # A worker that was killed has left its images.
            shutil.rmtree(place(self._job.images, study.key), ignore_errors=True)
        try:
            outcome = done.result()
        except WorkerError as error:
            # Whatever stops the audit may have stopped the worker too.
            self._context.pace.sleep()
            outcome, crashed = Outcome(failed_rows(self._job.audit, study, str(error))), True
        if outcome.refused:
            raise HabitusError(outcome.fault)
        if outcome.fault:
            # If the whole source is away, the audit waits here and spends no more attempts.
            self._context.persist(self._ping)
        if (outcome.fault or crashed) and not self._is_last(attempt):
            return attempt.next(self._context.settings.back_off_seconds(attempt.number))
        if outcome.models:
            self._check_models(outcome.models)
        self._save(study, outcome.rows, outcome.fault)
        self._advance()
        if outcome.fault and all(row["status"] != Status.ANALYZED for row in outcome.rows):
            if self._faults is not None:
                self._faults.append(outcome.fault)
            self._give_up_after(_FAULTS_BEFORE_GIVING_UP)
        else:
            self._faults = None
        return None

    def _check_models(self, models: tuple[str, ...]) -> None:
        """For each study, since an import can come at any time, and a cluster's workers differ."""
        if changed := self._store.differences({"models": list(models)}):
            earlier, now = set(changed["models"]), set(models)
            sides = {"no longer": earlier - now, "now": now - earlier}
            what = "; ".join(
                f"{side} {', '.join(sorted(names))}" for side, names in sides.items() if names
            )
            raise HabitusError(
                f"{self._job.audit.out} holds an audit that differs in its models ({what}); "
                "give every worker the same as before, or give another folder"
            )

    def _advance(self) -> None:
        """Where there is no terminal for the bar, the log shows the progress."""
        progress = self._context.progress
        progress.advance(self._bar)
        if progress.disable and time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged, bar = time.monotonic(), progress.tasks[-1]
            left = bar.time_remaining and str(timedelta(seconds=bar.time_remaining))
            log.info("audit_progress", done=int(bar.completed), studies=bar.total, time_left=left)

    def _save(self, study: Study, rows: list[Row], fault: str | None = None) -> None:
        failed = any(row["status"] == Status.FAILED for row in rows)
        state = State.UNFETCHED if fault else State.FAILED if failed else State.DONE
        hidden = [self._pseudonyms.apply(row) for row in rows]
        self._store.save(self._listing.stored_as(study), study.version, state, hidden)

    def _give_up_after(self, count: int) -> None:
        if self._faults and len(self._faults) >= count:
            raise HabitusError(f"No study could be fetched: {self._faults[-1]}")

    def _ping(self) -> None:
        context = self._context
        if not isinstance(address := context.audit.address, Path):
            with connect(address, context.audit, context.ae_title) as archive:
                ping(archive)
        # The mount point of a drive that is gone is an empty folder.
        elif not next(address.glob("*"), None):
            raise UnreachableError(f"{address} is gone or empty")
