"""A thread that works until it runs out of work, and then waits to be woken."""

import threading
from collections.abc import Callable

from service.logs import describe, log

# Work also falls due with time, or comes from `habitus retry` in another process.
_LOOK_SECONDS = 0.5
_ERROR_PAUSE_SECONDS = 2.0


class Loop(threading.Thread):
    """`step` does one piece of work, and returns whether it found any."""

    def __init__(self, name: str, step: Callable[[], bool]) -> None:
        super().__init__(name=name, daemon=True)
        self._step = step
        self._woken = threading.Event()
        self._stopped = threading.Event()
        self._draining = False

    def wake(self) -> None:
        self._woken.set()

    def drain(self) -> None:
        """End once there is no work left."""
        self._draining = True
        self.wake()

    def stop(self) -> None:
        """End after the current piece of work."""
        self._stopped.set()
        self.wake()

    def run(self) -> None:
        while not self._stopped.is_set():
            self._woken.clear()
            last = self._draining
            try:
                if self._step():
                    continue
            except Exception as error:
                log.error("task_failed", task=self.name, reason=describe(error))
                self._stopped.wait(0 if last else _ERROR_PAUSE_SECONDS)
            if last:
                return
            self._woken.wait(_LOOK_SECONDS)
