"""A sign of life from the networks, by which a supervisor tells a slow model from a hang."""

import ctypes

_counter = ctypes.c_uint64()


def count_in(counter: ctypes.c_uint64) -> None:
    """Count this process's beats in memory that another process watches."""
    global _counter
    _counter = counter


def beat() -> None:
    _counter.value += 1
