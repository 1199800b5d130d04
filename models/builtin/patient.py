"""Weight and sex, from the body network's readings of the trunk."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from models.builtin.domain import length_mm, trunk_slices
from models.builtin.survey import Anatomy
from models.estimates import UNSURE, Estimate
from models.regions import Values

# From the hip joints to the top of L1.
_ABDOMEN_MM = (-200.0, 85.0)
_LEAST_ABDOMEN_MM = 55.0


class View(StrEnum):
    """The fields of view that have intervals of their own."""

    ABDOMEN = "abdomen"
    CHEST = "chest"


@dataclass(frozen=True)
class WeightFit:
    """log(kg) is `coefficients` times the `physique`. The interval is kg times or over `spread`."""

    coefficients: Sequence[float]
    spread: dict[View, float]


@dataclass(frozen=True)
class SexFit:
    """`scale` turns the mean of the slices' log-odds into the scan's.

    That mean must exceed `answers_above` for an estimate, and `flags_above` to contradict a header.
    """

    scale: float
    answers_above: float
    flags_above: float


def view_of(anatomy: Anatomy) -> View:
    position_mm = anatomy.positions.position_mm
    abdomen = (position_mm > _ABDOMEN_MM[0]) & (position_mm < _ABDOMEN_MM[1])
    return View.ABDOMEN if length_mm(anatomy, abdomen) >= _LEAST_ABDOMEN_MM else View.CHEST


def physique(anatomy: Anatomy) -> Values:
    """1, the log of the trunk's mass, and the log of its length over an average trunk's.

    The mass is read from single slices, which cannot show how long the trunk is.
    """
    trunk = trunk_slices(anatomy)
    mass = np.average(anatomy.log_trunk_kg[trunk], weights=anatomy.log_trunk_error[trunk] ** -2)
    z_mm, position_mm = anatomy.z_mm[trunk], anatomy.positions.position_mm[trunk]
    length = np.ptp(z_mm) / np.ptp(position_mm) if len(z_mm) > 1 else 1.0
    return np.array([1.0, mass, np.log(length)])


def estimate_weight(anatomy: Anatomy, fit: WeightFit) -> Estimate:
    kg = float(np.exp(physique(anatomy) @ np.array(fit.coefficients)))
    spread = fit.spread[view_of(anatomy)]
    return Estimate(kg, low=kg / spread, high=kg * spread)


def male_logit(anatomy: Anatomy) -> float:
    return float(anatomy.male_logit[trunk_slices(anatomy)].mean())


def estimate_sex(anatomy: Anatomy, fit: SexFit) -> Estimate:
    logit = male_logit(anatomy)
    if abs(logit) <= fit.answers_above:
        return Estimate(doubt="The body's shape is not clearly male or female")
    return Estimate(
        "M" if logit > 0 else "F",
        confidence=float(1 / (1 + np.exp(-fit.scale * abs(logit)))),
        doubt=None if abs(logit) > fit.flags_above else UNSURE,
    )
