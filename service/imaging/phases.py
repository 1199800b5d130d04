"""Reducing parallel frames to one pass through the patient."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from service.imaging import tags
from service.imaging.errors import ImagingError
from service.imaging.frames import Frame, Vector, image_type
from service.imaging.kernels import kernel_class
from service.imaging.spacing import SAME_POSITION_MM, find_gaps, is_even

# A pause this long separates two passes.
_PAUSE_S = 5.0
# Consecutive acquisitions are joined if they overlap by no more than this share of the shorter.
_SEAM_SHARE = 0.2


class Placed(NamedTuple):
    """A frame and its position along the normal. Lists of these are in ascending order."""

    position_mm: float
    frame: Frame


Run = list[Placed]


class Pass(NamedTuple):
    run: Run
    duplicates: int


def one_pass(run: Run, *, may_interleave: bool) -> Pass:
    """Keep the longest phase, echo or reconstruction, and of equals the first.

    MR fills one stack from interleaved acquisitions. In CT those are separate phases.
    """
    for labels_of in _LABELS:
        if may_interleave and not _repeats(run):
            break
        parts = _parts(run, labels_of(run))
        if _overlap(parts):
            longest = _longest(list(_chains(parts)))
            # A label that only punches holes in an even stack does not mark a phase.
            if not (is_even(_positions_mm(run)) and find_gaps(_positions_mm(longest))):
                run = longest
    if not _repeats(run):
        return Pass(run, 0)
    distinct = [placed for group in _by_position(run) for placed in _distinct(group)]
    duplicates = len(run) - len(distinct)
    if _repeats(distinct):
        distinct = _by_sweep(distinct) or _earliest(distinct)
    return Pass(distinct, duplicates)


def _by_number(*keywords: str) -> Callable[[Run], list[Any]]:
    return lambda run: [tags.number(frame.attributes, *keywords) or 0 for _, frame in run]


def _by_type(run: Run) -> list[Any]:
    types = [image_type(frame.attributes) for _, frame in run]
    return [("ORIGINAL" not in values, values) for values in types]


def _by_kernel(run: Run) -> list[Any]:
    manufacturer = tags.text(run[0].frame.attributes, "Manufacturer")
    kernels = [tags.text(frame.attributes, "ConvolutionKernel") or "" for _, frame in run]
    order = ("soft", None, "sharp")
    rank = {kernel: order.index(kernel_class(manufacturer, kernel)) for kernel in set(kernels)}
    return [(rank[kernel], kernel) for kernel in kernels]


def _by_pause(run: Run) -> list[Any]:
    times = [_time_s(frame) for _, frame in run]
    known = sorted(time for time in times if time is not None)
    if len(known) < len(times):
        return [0] * len(run)
    resumes = [after for before, after in pairwise(known) if after - before > _PAUSE_S]
    return list(np.searchsorted(resumes, np.array(times, float), side="right"))


_LABELS: tuple[Callable[[Run], list[Any]], ...] = (
    _by_type,
    _by_kernel,
    _by_number("StackID"),
    _by_number("EffectiveEchoTime", "EchoTime"),
    _by_number("EchoNumbers"),
    _by_number("DiffusionBValue"),
    _by_number("TemporalPositionIndex", "TemporalPositionIdentifier"),
    _by_number("NominalPercentageOfCardiacPhase", "NominalPercentageOfRespiratoryPhase"),
    _by_number("FrameAcquisitionNumber", "AcquisitionNumber"),
    _by_number("KVP"),
    _by_number("SliceThickness"),
    _by_pause,
)


def _time_s(frame: Frame) -> float | None:
    stamp = tags.text(frame.attributes, "FrameAcquisitionDateTime")
    time = stamp[8:] if stamp else tags.text(frame.attributes, "AcquisitionTime") or ""
    time = time.replace(":", "").partition("+")[0].partition("-")[0]
    try:
        return int(time[:2]) * 3600 + int(time[2:4]) * 60 + float(time[4:] or 0)
    except ValueError:
        return None


def _parts(run: Run, labels: list[Any]) -> list[Run]:
    parts: defaultdict[Any, Run] = defaultdict(list)
    for placed, label in zip(run, labels, strict=True):
        parts[label].append(placed)
    return [parts[label] for label in sorted(parts)]


def _positions_mm(run: Run) -> Vector:
    return np.array([placed.position_mm for placed in run])


def _length_mm(run: Run) -> float:
    return run[-1].position_mm - run[0].position_mm


def _longest(runs: list[Run]) -> Run:
    longest_mm = max(map(_length_mm, runs))
    return next(run for run in runs if _length_mm(run) > longest_mm - 0.5)


def _overlap(parts: list[Run]) -> bool:
    spans = sorted((part[0].position_mm, part[-1].position_mm) for part in parts)
    return any(above[0] < below[1] + SAME_POSITION_MM for below, above in pairwise(spans))


def _chains(parts: list[Run]) -> Iterator[Run]:
    """Join each part to those before it for as long as it carries on where they ended."""
    chain, heading = list(parts[0]), 0
    for part in parts[1:]:
        low, high = chain[0].position_mm, chain[-1].position_mm
        overlap_mm = min(high, part[-1].position_mm) - max(low, part[0].position_mm)
        is_seam = overlap_mm <= _SEAM_SHARE * min(high - low, _length_mm(part))
        above = [placed for placed in part if placed.position_mm > high + SAME_POSITION_MM]
        below = [placed for placed in part if placed.position_mm < low - SAME_POSITION_MM]
        if is_seam and above and not below and heading >= 0:
            chain[len(chain) :], heading = above, 1
        elif is_seam and below and not above and heading <= 0:
            chain[:0], heading = below, -1
        else:
            yield chain
            chain, heading = list(part), 0
    yield chain


def _by_position(run: Run) -> list[Run]:
    groups = [[run[0]]]
    for before, placed in pairwise(run):
        if placed.position_mm - before.position_mm < SAME_POSITION_MM:
            groups[-1].append(placed)
        else:
            groups.append([placed])
    return groups


def _repeats(run: Run) -> bool:
    return len(_by_position(run)) < len(run)


def _distinct(group: Run) -> Run:
    """Of frames at one position with equal pixels, the one with the lowest number."""
    if len(group) == 1:
        return group
    first: dict[bytes, Placed] = {}
    for placed in sorted(group, key=_serial):
        values = placed.frame.rescaled(placed.frame.stored())
        first.setdefault(hashlib.sha256(values.data).digest(), placed)
    return [placed for placed in group if placed in first.values()]


def _serial(placed: Placed) -> tuple[int, int]:
    frame = placed.frame
    return tags.integer(frame.dataset, "InstanceNumber") or 0, frame.frame_number or 0


def _by_sweep(run: Run) -> Run | None:
    """The longest sweep, if the numbering runs through the patient once for each repeat."""
    if len({_serial(placed) for placed in run}) < len(run):
        return None
    first, *rest = sorted(run, key=_serial)
    sweeps, heading = [[first]], 0.0
    for placed in rest:
        step_mm = placed.position_mm - sweeps[-1][-1].position_mm
        if abs(step_mm) < SAME_POSITION_MM or step_mm * heading < 0:
            sweeps.append([placed])
            heading = 0.0
        else:
            sweeps[-1].append(placed)
            heading = step_mm
    if len(sweeps) != max(map(len, _by_position(run))):
        return None
    return _longest([sorted(sweep, key=lambda placed: placed.position_mm) for sweep in sweeps])


def _earliest(run: Run) -> Run:
    """The first frame at each position, if every position was imaged equally often."""
    groups = _by_position(run)
    times = [[_time_s(frame) for _, frame in group] for group in groups]
    if any(len(set(each) - {None}) != len(each) or len(each) != len(times[0]) for each in times):
        raise ImagingError(
            "Different images lie at the same positions, and nothing in the header tells "
            "their phases apart"
        )
    return [min(group, key=lambda placed: _time_s(placed.frame) or 0) for group in groups]
