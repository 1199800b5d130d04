"""What every stage of a running audit shares."""

import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TypeVar

from rich.progress import Progress

from service.audit.options import Audit
from service.audit.pace import Pace
from service.logs import log
from service.node.delivery.transport import BusyError, UnreachableError
from service.settings import Settings

T = TypeVar("T")

# With the default back-off, an archive may be away for 20 minutes.
_OUTAGE_TRIES = 9


@dataclass(frozen=True)
class Context:
    """`slots` says how many tasks may be in flight."""

    audit: Audit
    settings: Settings
    executor: Executor
    slots: Callable[[], int]
    pace: Pace
    progress: Progress

    @property
    def ae_title(self) -> str:
        return self.audit.ae_title or self.settings.ae_title

    def persist(self, ask: Callable[[], T]) -> T:
        """Ask the archive, outside excluded hours, and wait for it if it is away."""
        for failures in range(1, _OUTAGE_TRIES):
            self.pace.wait_until_open()
            try:
                return ask()
            except (BusyError, UnreachableError) as error:
                seconds = self.settings.back_off_seconds(failures)
                log.warning("archive_away", reason=str(error), seconds=seconds)
                self.pace.sleep(seconds)
        self.pace.wait_until_open()
        return ask()


def now_and_then(ask: Callable[[], T], seconds: float) -> Callable[[], T]:
    """Remember an answer for a while."""
    answer, asked = ask(), time.monotonic()

    def recall() -> T:
        nonlocal answer, asked
        if time.monotonic() - asked > seconds:
            answer, asked = ask(), time.monotonic()
        return answer

    return recall
