"""When an audit may touch its source."""

import threading
import time
from collections.abc import Callable
from datetime import datetime

from service.audit.hours import next_free, parse_hours
from service.audit.options import Audit
from service.errors import HabitusError


class StoppedError(HabitusError):
    """The audit was asked to stop."""


class Pace:
    """`on_pause` hears when excluded hours will end, and None once they have."""

    def __init__(
        self, audit: Audit, stop: threading.Event, on_pause: Callable[[datetime | None], None]
    ) -> None:
        self._excluded = [parse_hours(text) for text in audit.exclude_hours]
        self._gap_seconds = 3600 / audit.studies_per_hour if audit.studies_per_hour else 0.0
        self._next_study = 0.0
        self._paused = False
        self._stop, self._on_pause = stop, on_pause

    def sleep(self, seconds: float = 0) -> None:
        """Raises `StoppedError` as soon as the audit is asked to stop."""
        deadline = time.monotonic() + seconds
        # In steps, because Python runs a signal handler only when the main thread wakes.
        while not self._stop.is_set():
            if (left := deadline - time.monotonic()) <= 0:
                return
            time.sleep(min(left, 0.2))
        raise StoppedError("Interrupted. The same command goes on from here")

    def is_open(self) -> bool:
        now = datetime.now()
        paused = any(hours.hold(now) for hours in self._excluded)
        if paused != self._paused:
            self._paused = paused
            self._on_pause(next_free(self._excluded, now) if paused else None)
        return not paused

    def wait_until_open(self) -> None:
        self.sleep()
        while not self.is_open():
            self.sleep(1)

    def take_study(self) -> bool:
        """Whether a study may start now. If so, it counts against the rate."""
        now = time.monotonic()
        if now < self._next_study or not self.is_open():
            return False
        self._next_study = now + self._gap_seconds
        return True
