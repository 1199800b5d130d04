"""Telling missing slices from a change of spacing."""

import statistics

import numpy as np

from service.imaging.frames import Vector

# Frames closer than this along their normal lie at one position.
SAME_POSITION_MM = 0.05
# Slices this far apart do not describe what lies between them, however regular they are.
_ALWAYS_A_GAP_MM = 20.0
_GAP_FACTOR = 1.5
# Steps within this factor of each other differ only by rounding.
_LIKE_FACTOR = 1.25


def is_even(positions_mm: Vector) -> bool:
    """Whether these two or more ascending positions are distinct and evenly spaced."""
    steps = np.diff(positions_mm)
    return bool(steps.min() >= SAME_POSITION_MM and steps.max() <= _LIKE_FACTOR * steps.min())


def find_gaps(positions_mm: Vector) -> list[int]:
    """The index of each of these ascending positions after which slices are missing.

    Three like steps in a row are a spacing. A gap is a step much longer than the nearest such
    spacing on either side.
    """
    steps = np.diff(positions_mm)
    if not len(steps):
        return []
    usual = np.full(len(steps), statistics.median_low(steps))
    if len(steps) >= 3:
        triples = np.lib.stride_tricks.sliding_window_view(steps, 3)
        starts = np.flatnonzero(triples.max(axis=1) <= _LIKE_FACTOR * triples.min(axis=1))
        if len(starts):
            after = np.searchsorted(starts, np.arange(len(steps)), side="right")
            before, after = np.maximum(after - 1, 0), np.minimum(after, len(starts) - 1)
            usual = np.maximum(steps[starts[before]], steps[starts[after]])
    is_gap = (steps > _GAP_FACTOR * usual + SAME_POSITION_MM) | (steps > _ALWAYS_A_GAP_MM)
    return [int(index) for index in np.flatnonzero(is_gap)]
