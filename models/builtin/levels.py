"""Find the vertebral bodies along the spine, then name them.

Two independent cues name them: the body position, which reads the whole cross-section (pelvis,
rib cage, diaphragm), and the spine network's view of which vertebra bears the last rib.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from models.builtin.position import Positions
from models.builtin.spine import STEP_MM, Spine
from models.regions import Mask, Values
from models.runtime import Network
from models.vertebrae import LAST_RIB, NAMES, POSITION_MM, POSITIONS_MM

# From below L5 to T8: all that bears on T12, L3 and L4.
SPAN_MM = (-95.0, 215.0)
_PITCH_SD = 0.17
_POSITION_SD_MM = 11.0
# How often the last rib that can be seen is on L1, T12 and T11.
_LAST_RIB_ODDS = (0.02, 0.91, 0.07)
# Further from T12 than this, ribs say nothing about the count, and the pelvis could pass for one.
_RIB_REACH_MM = 85.0
# The surest that the spine network is taken to be about one vertebra's ribs, as log-odds.
_SUREST_RIB = 4.0
# A longer gap can hide a vertebra.
_LONGEST_GAP_MM = 15.0
_ACROSS_A_GAP = "The vertebrae cannot be counted across a gap between slices"


@dataclass(frozen=True)
class Levels:
    """The z of each body's centre, and the probability that the names are not off by one.

    `clarity` says, for each, how plainly it and its neighbours stand out, from 0 to 1.
    `doubt` says why the others are not named, where that is known.
    """

    z_mm: Mapping[str, float] = field(default_factory=dict)
    clarity: Mapping[str, float] = field(default_factory=dict)
    confidence: float = 0.0
    doubt: str | None = None


def _pitch_mm(position_mm: Values) -> Values:
    return np.interp(position_mm, (POSITIONS_MM[1:] + POSITIONS_MM[:-1]) / 2, np.diff(POSITIONS_MM))


def bodies(cosine: Values, sine: Values, position_mm: Values) -> Values:
    """The rows of the bodies' centres: the chain whose links best match one turn of the phase."""
    phase = cosine + 1j * sine
    count = len(phase)
    pitch = _pitch_mm(position_mm) / STEP_MM
    rows = np.arange(count)
    # A chain starts and ends with part of a link, which is scored at the expected pitch.
    score = np.full(count, -np.inf)
    ending = np.full(count, -np.inf)
    for row in rows:
        agreement = (phase * np.exp(-2j * np.pi * (rows - row) / pitch[row])).real / pitch[row]
        if row < 1.3 * pitch[row]:
            score[row] = agreement[:row].sum()
        if count - row < 1.3 * pitch[row]:
            ending[row] = agreement[row:].sum()
    before = np.full(count, -1)
    for row in rows:
        for length in range(int(0.6 * pitch[row]), min(int(1.45 * pitch[row]), int(row)) + 1):
            turn = np.exp(-2j * np.pi * np.arange(length) / length)
            link = (phase[row - length : row] @ turn).real / pitch[row]
            link -= 0.1 * (np.log(length / pitch[row]) / _PITCH_SD) ** 2
            if score[row - length] + link > score[row]:
                score[row], before[row] = score[row - length] + link, row - length
    chain = [int(np.argmax(score + ending))]
    while before[chain[-1]] >= 0:
        chain.append(before[chain[-1]])
    found = np.array(chain[::-1])
    # The phase around a row says how far it lies from the centre, to a fraction of a row.
    turns = (rows - found[:, None]) / pitch[found, None]
    ahead = np.angle((np.abs(turns) < 0.3) * np.exp(-2j * np.pi * turns) @ phase) / (2 * np.pi)
    return np.asarray(found - np.clip(ahead * pitch[found], -2, 2))


def _naming(position_mm: Values, rib_logit: Values) -> tuple[int, float]:
    """The number of the lowest body, L5 being 0, and its probability."""
    nearest = np.interp(position_mm, POSITIONS_MM, np.arange(len(NAMES))) - np.arange(
        len(rib_logit)
    )
    # The lumbar bodies decide, since they are the ones that are measured.
    weights = np.exp(-0.5 * ((position_mm - POSITION_MM["L2"]) / 70) ** 2)
    guess = float(np.average(nearest, weights=weights))
    firsts = round(guess) + np.arange(-2, 3)
    pitch_mm = np.average(_pitch_mm(position_mm), weights=weights)
    by_position = (1 + ((firsts - guess) * pitch_mm / _POSITION_SD_MM) ** 2 / 12) ** -6.5

    near = np.flatnonzero(np.abs(position_mm - POSITION_MM["T12"]) < _RIB_REACH_MM)
    logit = np.clip(rib_logit[near], -_SUREST_RIB, _SUREST_RIB)
    has_rib = (firsts[:, None] + near)[..., None] >= LAST_RIB + np.arange(-1, 2)
    by_ribs = np.exp((has_rib * logit[:, None]).sum(axis=1)) @ _LAST_RIB_ODDS
    posterior = by_position * by_ribs
    return int(firsts[posterior.argmax()]), float(posterior.max() / posterior.sum())


def _pieces(scanned: Mask) -> list[NDArray[np.intp]]:
    """The rows of each stretch that has no long gap."""
    rows = np.flatnonzero(scanned)
    breaks = np.flatnonzero((np.diff(rows) - 1) * STEP_MM > _LONGEST_GAP_MM) + 1
    return [np.arange(one[0], one[-1] + 1) for one in np.split(rows, breaks)]


def name_levels(spine: Spine, outputs: Values, positions: Positions) -> Levels:
    """Of a spine in several pieces, only the one that shows most of L4 to T12 is named."""

    def measured(rows: NDArray[np.intp]) -> int:
        position_mm = positions.at(spine.z_mm[rows])
        return int(((position_mm > POSITION_MM["L4"]) & (position_mm < POSITION_MM["T12"])).sum())

    pieces = _pieces(spine.scanned)
    rows = max(pieces, key=measured)
    levels = _name_piece(spine.z_mm[rows], (outputs * spine.scanned)[:, rows], positions)
    return replace(levels, doubt=_ACROSS_A_GAP if len(pieces) > 1 else None)


def _name_piece(heights_mm: Values, outputs: Values, positions: Positions) -> Levels:
    cosine, sine, rib_logit = outputs[0], outputs[1], outputs[2:].mean(axis=0)
    rows = np.arange(len(heights_mm))
    centres = bodies(cosine, sine, positions.at(heights_mm))
    centres = centres[(centres >= 0) & (centres <= rows[-1])]
    if len(centres) < 3:
        return Levels()
    z_mm = np.interp(centres, rows, heights_mm)
    first, confidence = _naming(positions.at(z_mm), np.interp(centres, rows, rib_logit))
    turns = np.interp(rows, centres, np.arange(len(centres)), left=np.nan, right=np.nan)
    agreement = cosine * np.cos(2 * np.pi * turns) + sine * np.sin(2 * np.pi * turns)
    named = {NAMES[first + at]: at for at in range(len(centres)) if 0 <= first + at < len(NAMES)}
    return Levels(
        z_mm={name: float(z_mm[at]) for name, at in named.items()},
        clarity={n: float(agreement[np.abs(turns - at) <= 1].mean()) for n, at in named.items()},
        confidence=confidence,
    )


def find_levels(spine: Spine, network: Network, positions: Positions) -> Levels:
    return name_levels(spine, network(spine.hu[None])[0].astype(np.float64), positions)
