"""Fit the last step from the body network's readings to a weight, a sex and their certainty."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, stats

from models.builtin.calibration import Calibration
from models.builtin.domain import trunk_slices
from models.builtin.patient import SexFit, View, WeightFit, male_logit, physique, view_of
from models.builtin.survey import Anatomy
from models.regions import Values
from models.scan import ArrayScan, Scan
from models.training.body import upright
from models.training.corpus import Series
from models.training.painted import painted_scan
from models.training.saros import Case

Read = Callable[[Scan], Anatomy]

# A chest scan ends about at L1, and an abdominal one about at T9.
_CHEST_MM, _ABDOMEN_MM = (60.0, 360.0), (-200.0, 185.0)
_FALSE_FLAGS = 0.01
_UNANSWERED_SEX = 0.05


@dataclass(frozen=True)
class Weighed:
    """A patient of known weight."""

    patient: str
    kg: float
    physique: Values
    view: View


def cropped(scan: ArrayScan, anatomy: Anatomy, view: View) -> ArrayScan | None:
    """The scan as if only this view had been taken, or None if it does not span the view."""
    low_mm, high_mm = _CHEST_MM if view is View.CHEST else _ABDOMEN_MM
    position_mm = anatomy.positions.at(scan.z_mm)
    if position_mm[0] > _ABDOMEN_MM[0] + 100 or position_mm[-1] < _CHEST_MM[1] - 60:
        return None
    keep = (position_mm > low_mm) & (position_mm < high_mm)
    return replace(scan, hu=scan.hu[keep], z_mm=scan.z_mm[keep])


def weighed(
    cases: Sequence[Case], weights_kg: Mapping[str, float], corpus: Sequence[Series], read: Read
) -> list[Weighed]:
    """The painted cases of the weight table, and each corpus patient whose header has a weight."""
    scans = [
        (case.patient, weights_kg[case.id], painted_scan(case))
        for case in cases
        if case.id in weights_kg
    ]
    real = [(one.patient, one.weight_kg, one.open()) for one in corpus if one.weight_kg]
    found: dict[str, Weighed] = {}
    for patient, kg, scan in [*scans, *real]:
        if patient not in found and trunk_slices(anatomy := read(scan)).any():
            found[patient] = Weighed(patient, kg, physique(anatomy), view_of(anatomy))
    return list(found.values())


def _plane(patients: Sequence[Weighed]) -> Values:
    physiques, kg = np.array([one.physique for one in patients]), [one.kg for one in patients]
    return np.asarray(np.linalg.lstsq(physiques, np.log(kg))[0])


def left_out_kg(patients: Sequence[Weighed]) -> Values:
    """Each patient's estimate by the fit to all the others."""
    return np.exp(
        [
            one.physique @ _plane([other for other in patients if other is not one])
            for one in patients
        ]
    )


def _weight_fit(patients: Sequence[Weighed], chest_shifts: Values) -> WeightFit:
    """`chest_shifts` is how far each physique moves when only the chest is seen."""
    coefficients = _plane(patients)
    errors = np.log(left_out_kg(patients) / [one.kg for one in patients])
    variance = np.square(errors).mean()
    variances = {
        View.ABDOMEN: variance,
        View.CHEST: variance + np.square(chest_shifts @ coefficients).mean(),
    }
    reach = stats.t.ppf(1 - _FALSE_FLAGS / 2, len(errors) - 1)
    spread = {view: round(float(np.exp(reach * one**0.5)), 3) for view, one in variances.items()}
    return WeightFit(coefficients.round(4).tolist(), spread)


def _sex_fit(logits: Values) -> SexFit:
    """`logits` are positive where right. Platt's soft target keeps the scale finite.

    Flags start beyond the surest wrong answer.
    """
    target = (len(logits) / 2 + 1) / (len(logits) / 2 + 2)

    def loss(scale: float) -> float:
        right, wrong = np.logaddexp(0, -scale * logits), np.logaddexp(0, scale * logits)
        return float((target * right + (1 - target) * wrong).mean())

    best = optimize.minimize_scalar(loss, bounds=(0.05, 5), method="bounded")
    answers_above = np.quantile(np.abs(logits), _UNANSWERED_SEX)
    fitted = best.x, answers_above, max(answers_above, -logits.min())
    return SexFit(*(float(np.ceil(one * 10) / 10) for one in fitted))


def _views(case: Case, read: Read) -> Iterator[Anatomy]:
    """The whole case first."""
    scan = painted_scan(case)
    yield (whole := read(scan))
    yield from (read(part) for view in View if (part := cropped(scan, whole, view)))


def fit(
    cases: Sequence[Case], weights_kg: Mapping[str, float], corpus: Sequence[Series], read: Read
) -> Calibration:
    logits, chest_shifts = [], []
    for case in cases:
        if case.calibrates and upright(case):
            views = [one for one in _views(case, read) if trunk_slices(one).any()]
            logits += [male_logit(one) * (1 if case.male else -1) for one in views]
            chests = [one for one in views[1:] if view_of(one) is View.CHEST]
            chest_shifts += [physique(one) - physique(views[0]) for one in chests]
    training = [case for case in cases if not case.held_out]
    patients = weighed(training, weights_kg, [one for one in corpus if not one.held_out], read)
    return Calibration(_weight_fit(patients, np.array(chest_shifts)), _sex_fit(np.array(logits)))
