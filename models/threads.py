"""How many threads an analysis may use, and spreading its slices over them."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# About a tenth of a slice's work holds the interpreter's lock, so more would only wait for it.
_MOST_SIDE_BY_SIDE = 8


def thread_limit() -> int | None:
    """What OMP_NUM_THREADS allows, if it is set."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return (int(limit) or None) if limit.isdecimal() else None


def slice_threads() -> int:
    """How many slices are worked on at once."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(thread_limit() or cores or 1, _MOST_SIDE_BY_SIDE)


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `map`, in several threads. With a limit of one, all runs in the caller's."""
    if (count := slice_threads()) == 1:
        yield from map(work, items)
    else:
        with ThreadPoolExecutor(count, "slices") as pool:
            yield from pool.map(work, items)
