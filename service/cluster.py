"""An executor on a Dask cluster, with the limits and the errors of local workers."""

import multiprocessing
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from concurrent.futures import wait as wait_for
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from service.errors import HabitusError
from service.logs import describe
from service.workers import WorkerError, Workers

if TYPE_CHECKING:
    from distributed import Client

P = ParamSpec("P")
T = TypeVar("T")

_CONNECT_SECONDS = 15
_LOST = "The connection to the Dask scheduler was lost"

_starting = threading.Lock()


class ClusterError(HabitusError):
    """The scheduler cannot be reached. No task is to blame."""


class Cluster(Executor):
    """Runs picklable functions on the Dask scheduler at `address`, as `Workers` does locally.

    Each thread of a Dask worker hands its task to a child process, because Dask cannot stop a
    thread that hangs. Dask itself repeats the tasks of a worker that dies.
    """

    def __init__(
        self,
        address: str,
        *,
        timeout_seconds: float | None = None,
        memory_mb: int | None = None,
        warm_up: Callable[[], object] | None = None,
    ) -> None:
        self._address = address
        self._limits = _Limits(timeout_seconds, memory_mb, warm_up)
        self._lock = threading.Lock()
        self._pending: set[Future[Any]] = set()
        self._shut_down = False
        self._client = _connect(address)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        task = _Task(partial(fn, *args, **kwargs), self._limits)
        remote = self._connected().get_executor(pure=False).submit(task.run)  # type: ignore[no-untyped-call]
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._pending.add(future)
        remote.add_done_callback(partial(self._settle, future))
        return future

    def slots(self) -> int:
        """How many tasks the cluster can run at once, as it is now."""
        try:
            return sum(self._connected().nthreads().values())  # type: ignore[no-untyped-call]
        except OSError:
            raise ClusterError(_LOST) from None

    def kill(self) -> None:
        """Disconnect at once. Unfinished tasks fail, and the cluster drops those that wait."""
        self._shut_down = True
        self._client.close()  # type: ignore[no-untyped-call]
        for future in list(self._pending):
            if self._claim(future):
                future.set_exception(WorkerError("The workers were shut down"))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Let the tasks finish and disconnect. This always waits. The cluster keeps running."""
        wait_for(list(self._pending))
        self.kill()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.shutdown()
        else:
            self.kill()

    def _connected(self) -> "Client":
        """A node outlives a restart of the scheduler."""
        with self._lock:
            if self._shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            if self._client.status == "closed":
                self._client = _connect(self._address)
            if self._client.status != "running":
                raise ClusterError(_LOST)
            return self._client

    def _claim(self, future: Future[Any]) -> bool:
        try:
            self._pending.remove(future)
        except KeyError:
            return False
        return True

    def _settle(self, future: Future[T], remote: Future[T]) -> None:
        from distributed import KilledWorker

        if not self._claim(future):
            return
        if remote.cancelled():
            future.set_exception(ClusterError(_LOST))
        elif isinstance(error := remote.exception(), KilledWorker):
            future.set_exception(WorkerError("Each Dask worker that took the task died"))
        elif error is not None:
            future.set_exception(WorkerError(describe(error)))
        else:
            future.set_result(remote.result())


def _connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise HabitusError('A cluster needs Dask. In the clone: pip install ".[cluster]"') from None
    # Given no address, Dask would start a cluster of its own.
    if not address.strip():
        raise HabitusError("The cluster's address is empty")
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, RuntimeError):
        raise ClusterError(
            f"No Dask scheduler answers at {address}; an address looks like tcp://HOST:8786"
        ) from None


@dataclass(frozen=True)
class _Limits:
    timeout_seconds: float | None
    memory_mb: int | None
    warm_up: Callable[[], object] | None


@dataclass(frozen=True)
class _Task(Generic[T]):
    """Dask logs a task that fails, so the call and its arguments are kept out of the repr."""

    call: Callable[[], T] = field(repr=False)
    limits: _Limits

    def run(self) -> T:
        from distributed import get_worker

        worker = get_worker()
        with _starting:
            processes = _processes(worker.state.nthreads, self.limits)
        # What a killed task leaves goes with this folder, or else with the Dask worker's.
        with tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch:
            return processes.submit(_with_scratch, scratch, self.call).result()


@cache
def _processes(count: int, limits: _Limits) -> Workers:
    # A daemon, as a Dask worker is, may have no children. Ours end with their parent anyway.
    multiprocessing.current_process().daemon = False
    return Workers(
        count,
        timeout_seconds=limits.timeout_seconds,
        memory_mb=limits.memory_mb,
        warm_up=limits.warm_up,
    )


def _with_scratch(scratch: str, call: Callable[[], T]) -> T:
    tempfile.tempdir = scratch
    return call()
