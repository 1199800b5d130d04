"""The node: receive, spool, complete, analyze, deliver."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing
from datetime import UTC
from functools import partial
from typing import Self

from apscheduler.schedulers.background import BackgroundScheduler
from sqlalchemy import select

from service.analysis import in_worker
from service.audit.schedule import add_audit
from service.cluster import Cluster
from service.errors import HabitusError
from service.logs import describe, log
from service.node.delivery.courier import Courier
from service.node.dispatch import Analyze, Dispatcher
from service.node.folder import DataFolder
from service.node.intake import Intake
from service.node.ledger import outbox, reports
from service.node.ledger.database import Ledger, LedgerError
from service.node.ledger.reports import Study
from service.node.ledger.schema import FINAL, owner
from service.node.listener import Listener
from service.node.loop import Loop
from service.settings import Settings
from service.workers import Workers

_COMPLETION_SECONDS = 0.2
_HOUSEKEEPING_SECONDS = 2.0


class Node:
    """Runs for the length of a `with` block, and drains when the block ends.

    `analyze` and `warm_up` run in worker processes, so they must be picklable. An `executor`
    takes the place of those processes, and of their limits; it stays the caller's to shut down.
    """

    port: int
    ledger: Ledger

    def __init__(
        self,
        settings: Settings,
        analyze: Analyze = in_worker.analyze,
        warm_up: Callable[[], object] | None = in_worker.warm_up,
        executor: Executor | None = None,
    ) -> None:
        self.settings = settings
        self.folder = DataFolder(settings.data_dir)
        self._analyze, self._warm_up, self._executor = analyze, warm_up, executor
        self._workers_failed = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self._open(stack)
            except OSError as error:
                raise HabitusError(f"Cannot use {self.folder.root}: {describe(error)}") from None
            self._start()
            self._resources = stack.pop_all()
        log.info(
            "listening",
            ae_title=self.settings.ae_title,
            host=str(self.settings.host),
            port=self.port,
            data_dir=str(self.folder.root),
        )
        if not self._couriers:
            log.warning("no_destination", results_stay_in=str(self.folder.results))
        return self

    def __exit__(self, *_: object) -> None:
        with self._resources:
            self._drain()
        log.info("stopped")

    def wait(self, study_uid: str, timeout_seconds: float = 600) -> Study:
        """The study once it is in a final state. Any image that has been acknowledged counts."""
        deadline = time.monotonic() + timeout_seconds
        while True:
            with self.ledger.read() as db:
                found = reports.find(db, self.folder, study_uid)
            if found and all(study.state in FINAL for study in found):
                return found[0]
            if time.monotonic() > deadline:
                state = found[0].state if found else "unknown"
                raise HabitusError(f"The study is still {state} after {timeout_seconds:g} s")
            time.sleep(0.05)

    def problems(self) -> list[str]:
        """What keeps the node from taking images or analyzing them, in words safe for anyone."""
        found = []
        if self.folder.free_mb() < self.settings.min_free_mb:
            found.append("The disk is nearly full, so images are refused")
        try:
            with self.ledger.read() as db:
                db.execute(select(owner))
        except LedgerError:
            found.append("The ledger cannot be read")
        if self._workers_failed and not self._dispatcher.has_analyzed:
            found.append("The workers could not load the models; see the log")
        return found

    def _open(self, stack: ExitStack) -> None:
        """Everything that can be refused, before any thread runs."""
        settings, folder = self.settings, self.folder
        stack.enter_context(folder.claim())
        self.ledger = ledger = stack.enter_context(closing(Ledger(folder, settings.database_url)))
        ledger.upgrade()
        self._couriers = [
            Loop(f"courier {name}", Courier(name, settings, folder, ledger).step)
            for name in settings.all_destinations
        ]
        self._intake = Intake(settings, folder, ledger, _Logged(self._complete).run)
        self._intake.recover()
        pool = (
            partial(Cluster, settings.cluster)
            if settings.cluster
            else partial(Workers, settings.workers)
        )
        self._workers = pool(
            timeout_seconds=settings.worker_timeout_seconds,
            memory_mb=settings.worker_memory_mb,
            warm_up=self._warm_up,
        )
        stack.callback(self._workers.kill)
        self._listener = Listener(settings, folder, self._intake)
        self.port = self._listener.port

    def _start(self) -> None:
        settings = self.settings
        self._dispatcher = Dispatcher(
            settings,
            self.folder,
            self.ledger,
            self._executor or self._workers,
            self._analyze,
            partial(_wake, self._couriers),
        )
        # Only one of them repeats failed studies, so those cannot occupy every worker.
        self._analysts = [
            Loop("analysis", partial(self._analyze_one, retries=index == 0))
            for index in range(settings.workers)
        ]
        # Any first task makes a worker load the models.
        own = range(0 if self._executor else settings.workers)
        self._starting = [self._workers.submit(os.getpid) for _ in own]
        for started in self._starting:
            started.add_done_callback(self._report_start)
        self._timers = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        for task, seconds in (
            (self._complete, _COMPLETION_SECONDS),
            (self._keep_house, _HOUSEKEEPING_SECONDS),
        ):
            self._timers.add_job(_Logged(task).run, "interval", seconds=seconds)
        self._timers.start()
        self._start_audits()
        for loop in (*self._analysts, *self._couriers):
            loop.start()
        self._listener.start()

    def _start_audits(self) -> None:
        """With threads of their own, and off a cluster with processes of their own.

        That way a long audit holds up neither the timers nor a study that arrives.
        """
        self._audits, self._stop_audits = BackgroundScheduler(timezone=UTC), threading.Event()
        executor = self._executor or (self._workers if self.settings.cluster else None)
        for name, audit in self.settings.audits.items():
            add_audit(self._audits, name, audit, self.settings, self._stop_audits, executor)
        self._audits.start()
        for job in self._audits.get_jobs():
            log.info("audit_scheduled", audit=job.args[0], next_run=job.next_run_time.isoformat())

    def _drain(self) -> None:
        deadline = time.monotonic() + self.settings.drain_seconds

        def left() -> float:
            return max(deadline - time.monotonic(), 0)

        self._dispatcher.stopping = True
        self._stop_audits.set()
        for loop in self._analysts:
            loop.stop()
        self._listener.stop(left())
        self._timers.shutdown()
        _Logged(self._complete).run()
        for loop in self._analysts:
            loop.join(left())
        self._workers.kill()
        for loop in self._analysts:
            loop.join()
        for loop in self._couriers:
            loop.drain()
        for loop in self._couriers:
            loop.join(left())
            loop.stop()
        self._audits.shutdown()

    def _analyze_one(self, *, retries: bool) -> bool:
        """Studies stay queued while the models load, so a restart then is not held against them."""
        loaded = all(started.done() for started in self._starting)
        return loaded and self._dispatcher.step(retries=retries)

    def _complete(self) -> None:
        if self._intake.complete():
            _wake(self._analysts)

    def _keep_house(self) -> None:
        with self.ledger.write() as db:
            outbox.fail_unknown(db, list(self.settings.all_destinations))
        while not self._dispatcher.stopping and self._intake.expire_one():
            pass

    def _report_start(self, started: Future[int]) -> None:
        if not self._dispatcher.stopping and (error := started.exception()):
            self._workers_failed = True
            log.error("worker_not_ready", reason=describe(error))


def _wake(loops: list[Loop]) -> None:
    for loop in loops:
        loop.wake()


class _Logged:
    """Runs a frequent task, and logs a failure once however often it repeats."""

    def __init__(self, task: Callable[[], None]) -> None:
        self._task = task
        self._failure: str | None = None

    def run(self) -> None:
        try:
            self._task()
            self._failure = None
        except Exception as error:
            if describe(error) != self._failure:
                log.error("task_failed", task="timer", reason=describe(error))
            self._failure = describe(error)
