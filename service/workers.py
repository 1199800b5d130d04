"""An executor of local processes that are killed when a task takes too much time or memory."""

import ctypes
import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar, cast

import psutil
from pebble import ProcessExpired, ProcessPool

from models import heartbeat
from service.errors import HabitusError
from service.logs import configure_logging, describe

P = ParamSpec("P")
T = TypeVar("T")

_START_SECONDS = 600.0
_WATCH_SECONDS = 0.05
_DIED = "The worker process died"
_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


class WorkerError(HabitusError):
    """A task raised, crashed its process or ran into a limit."""


class _VanishedError(WorkerError):
    """The process is gone, and its exit code is not known."""


class Workers(Executor):
    """Runs picklable functions, one at a time in each of `count` processes.

    A task that fails in any way raises `WorkerError` from its future and disturbs no other task.
    The time limit starts again with each pass through a network, so it catches only a stall.
    `warm_up` runs in each new process before its first task, outside that task's time limit.
    Leaving a `with` block waits for the tasks, unless an exception is on its way out.
    """

    def __init__(
        self,
        count: int = 1,
        *,
        timeout_seconds: float | None = None,
        memory_mb: int | None = None,
        warm_up: Callable[[], object] | None = None,
    ) -> None:
        self._workers = [_Worker(timeout_seconds, memory_mb, warm_up) for _ in range(count)]
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="worker")

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._threads.submit(self._run, partial(fn, *args, **kwargs))

    def kill(self) -> None:
        """Shut down at once. Running tasks fail and waiting ones are cancelled."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.killed = True
        self.shutdown()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Let running tasks finish and end the processes. This always waits."""
        self._threads.shutdown(cancel_futures=cancel_futures)
        # All are told first, since each pool takes up to a tenth of a second to notice.
        for worker in self._workers:
            worker.end()
        for worker in self._workers:
            worker.stop()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.shutdown()
        else:
            self.kill()

    def _run(self, task: Callable[[], T]) -> T:
        worker = self._idle.get()
        try:
            return worker.run(task)
        finally:
            self._idle.put(worker)


class _Worker:
    """One process in a pool of its own: a pebble pool breaks as a whole when an idle one dies."""

    def __init__(
        self,
        timeout_seconds: float | None,
        memory_mb: int | None,
        warm_up: Callable[[], object] | None,
    ) -> None:
        self.killed = False
        self._timeout_seconds = timeout_seconds
        self._memory_mb = memory_mb
        self._warm_up = warm_up
        self._beats = multiprocessing.RawValue(ctypes.c_uint64)
        self._pool: ProcessPool | None = None
        self._process: psutil.Process | None = None

    def run(self, task: Callable[[], T]) -> T:
        try:
            if self._process is None or not self._process.is_running():
                self._start()
            return self._call(task, self._timeout_seconds)
        except BaseException:
            self.stop()
            raise

    def end(self) -> None:
        """As `stop`, without waiting."""
        if self._pool is not None:
            self._pool.stop()  # type: ignore[no-untyped-call]
            if self._process is not None:
                with suppress(psutil.NoSuchProcess):
                    self._process.kill()

    def stop(self) -> None:
        self.end()
        if self._pool is not None:
            self._pool.join()
        self._pool = self._process = None

    def _start(self) -> None:
        try:
            self._spawn()
        except _VanishedError:
            # Until it executes Python, a child shares our memory, and fails silently if another
            # thread changes the environment just then. Importing numpy or gdcm does.
            self._spawn()
        if self._warm_up is not None:
            self._call(self._warm_up, _START_SECONDS)

    def _spawn(self) -> None:
        self.stop()
        context = cast(Any, multiprocessing.get_context("spawn"))
        self._pool = ProcessPool(
            1, initializer=_prepare_process, initargs=[self._beats], context=context
        )
        self._process = psutil.Process(self._call(os.getpid, _START_SECONDS))

    def _call(self, task: Callable[[], T], timeout_seconds: float | None) -> T:
        assert self._pool is not None
        # Pickled here, since an error that pebble does not expect ends its scheduler unnoticed.
        pickled = _without_foreign_text(partial(pickle.dumps, task))
        beats, since = self._beats.value, time.monotonic()
        try:
            future = self._pool.schedule(_run_pickled, [pickled])
            while not wait([future], _WATCH_SECONDS).done:
                # A pool that broke before it took the task up never settles its future.
                if not self._pool.active:
                    raise _VanishedError(_DIED)
                self._watch()
                if self._beats.value != beats:
                    beats, since = self._beats.value, time.monotonic()
                if timeout_seconds is not None and time.monotonic() - since > timeout_seconds:
                    raise WorkerError(f"Stopped at the time limit of {timeout_seconds:g} s")
            return cast(T, future.result())
        except ProcessExpired as error:
            raise WorkerError(f"{_DIED} (exit code {error.exitcode})") from None
        except (RuntimeError, BrokenPipeError, psutil.NoSuchProcess):  # a broken pool's errors
            raise _VanishedError(_DIED) from None

    def _watch(self) -> None:
        if self.killed:
            raise WorkerError("The workers were shut down")
        if self._process is None:
            return
        # Resident memory, since a limit on address space would count what runtimes only reserve.
        resident_mb = self._process.memory_info().rss / 2**20
        if self._memory_mb is not None and resident_mb > self._memory_mb:
            raise WorkerError(f"Stopped at the memory limit of {self._memory_mb} MB")


def _run_pickled(task: bytes) -> object:
    return _without_foreign_text(_without_foreign_text(partial(pickle.loads, task)))


def _without_foreign_text(task: Callable[[], T]) -> T:
    try:
        return task()
    except BaseException as error:
        raise WorkerError(describe(error)) from None


def _prepare_process(beats: ctypes.c_uint64) -> None:
    heartbeat.count_in(beats)
    configure_logging("warning")
    if sys.platform == "linux":
        # The kernel also ends a process that is stuck in native code, where no thread can run.
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if hasattr(libc, "mallopt"):
            # Left alone, glibc gives each thread a heap, and their sum creeps up from study to
            # study. It also hands freed slices back to the kernel, which must clear them again.
            libc.mallopt(_M_ARENA_MAX, 1)
            libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
            libc.mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
