"""Feeds an executor from a stream of any length, with a bounded number of tasks in flight."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Generic, TypeVar

from service.audit.pace import Pace

Item = TypeVar("Item")
Value = TypeVar("Value")

_TICK_SECONDS = 0.1
# With this many waiting for another try, nothing new is started.
_MOST_WAITING = 50


@dataclass(frozen=True)
class Attempt(Generic[Item]):
    """`due` is on the monotonic clock."""

    item: Item
    number: int = 1
    due: float = 0.0

    def next(self, after_seconds: float) -> "Attempt[Item]":
        return Attempt(self.item, self.number + 1, time.monotonic() + after_seconds)


def pump(
    items: Iterable[Item],
    submit: Callable[[Attempt[Item]], Future[Value]],
    settle: Callable[[Attempt[Item], Future[Value]], Attempt[Item] | None],
    *,
    slots: Callable[[], int],
    may_start: Callable[[], bool],
    pace: Pace,
) -> None:
    """Submit every item. `settle` takes a finished task, and may return another attempt."""
    fresh = (Attempt(item) for item in items)
    upcoming = next(fresh, None)
    running: dict[Future[Value], Attempt[Item]] = {}
    waiting: list[Attempt[Item]] = []
    while upcoming or running or waiting:
        pace.sleep()
        while len(running) < slots():
            if waiting and waiting[0].due <= time.monotonic() and may_start():
                due = waiting.pop(0)
                running[submit(due)] = due
            elif upcoming and len(waiting) < _MOST_WAITING and may_start():
                running[submit(upcoming)] = upcoming
                upcoming = next(fresh, None)
            else:
                break
        if not running:
            pace.sleep(_TICK_SECONDS)
            continue
        for future in wait(running, _TICK_SECONDS, FIRST_COMPLETED).done:
            if again := settle(running.pop(future), future):
                waiting.append(again)
                waiting.sort(key=lambda attempt: attempt.due)
