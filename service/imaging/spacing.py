"""Telling missing slices from a change of spacing."""

import statistics

import numpy as np

from service.imaging.frames import Vector

# Frames closer than this along their normal lie at one position.
SAME_POSITION_MM = 0.05
# Slices this far apart do not describe what lies between them, however regular they are.
_ALWAYS_A_GAP_MM = 20.0
_GAP_FACTOR = 1.5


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
        starts = np.flatnonzero(triples.max(axis=1) <= 1.25 * triples.min(axis=1))
        if len(starts):
            after = np.searchsorted(starts, np.arange(len(steps)), side="right")
            before, after = np.maximum(after - 1, 0), np.minimum(after, len(starts) - 1)
            usual = np.maximum(steps[starts[before]], steps[starts[after]])
    is_gap = (steps > _GAP_FACTOR * usual + SAME_POSITION_MM) | (steps > _ALWAYS_A_GAP_MM)
    return [int(index) for index in np.flatnonzero(is_gap)]
