"""Making images in other threads, a few ahead of the caller who will ask for them."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from models.threads import slice_threads

Make = Callable[[int], object]


class Prefetcher:
    """Work is queued only as the caller advances, so little is wasted if it stops early.

    `make` caches what it makes. It is not kept here, so that its owner and the threads end as soon
    as the last reference to the owner goes. Under a limit of one thread, nothing is made ahead.
    """

    def __init__(self, ahead: int) -> None:
        threads = slice_threads()
        self._ahead = ahead if threads > 1 else 0
        self._pool = ThreadPoolExecutor(threads, "prefetch")
        self._lock = threading.Lock()
        self._plan: Sequence[int] = ()
        self._places: dict[int, int] = {}
        self._queued = 0

    def announce(self, indices: Sequence[int], make: Make) -> None:
        with self._lock:
            self._plan, self._queued = indices, 0
            self._places = {index: place for place, index in enumerate(indices)}
            self._queue(0, make)

    def reached(self, index: int, make: Make) -> None:
        with self._lock:
            if index in self._places:
                self._queue(self._places[index] + 1, make)

    def _queue(self, start: int, make: Make) -> None:
        for index in self._plan[max(start, self._queued) : start + self._ahead]:
            self._pool.submit(make, index)
        self._queued = max(self._queued, start + self._ahead)
