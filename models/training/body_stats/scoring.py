"""Held-out estimates against their labels: the observations, and the evidence for the card."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from models.published.body_stats import class_of
from models.published.description import SURE, Evidence
from models.published.targets import CLASSES, ENDS, Target, View, view_of
from models.regions import Values
from models.training import evidence
from models.training.body_stats.cohort import Cohort
from models.training.observations import Observation

_MODEL_LABELLED = (*ENDS, Target.NOISE)
# No header value is compared with these.
_NEVER_FLAGS = (*_MODEL_LABELLED, Target.POST_INJECTION_TIME, Target.MR_SEQUENCE)


@dataclass(frozen=True)
class Scored:
    """One target, on the `examples` that have its label. A class is given as its code."""

    target: Target
    examples: NDArray[np.intp]
    truth: Values
    estimate: Values

    @property
    def proven(self) -> bool:
        return evidence.beats_guessing(self.target, self.truth, self.estimate)


def score(cohort: Cohort, estimates: Values) -> list[Scored]:
    found = []
    for target, truth, estimate in zip(cohort.targets, cohort.labels.T, estimates.T, strict=True):
        known = np.flatnonzero(np.isfinite(truth))
        if names := CLASSES.get(target):
            estimate = np.array([names.index(class_of(names, one)) for one in estimate], float)
        found.append(Scored(target, known, truth[known], estimate[known]))
    return found


def observations(cohort: Cohort, scored: Scored, modality: str) -> Iterator[Observation]:
    target, names = scored.target, CLASSES.get(scored.target)
    source = "model-labelled" if target in _MODEL_LABELLED else "header labels"
    if target is Target.CONTRAST and modality == "CT":
        source = "partly model-labelled"
    for index, *pair in zip(scored.examples, scored.truth, scored.estimate, strict=True):
        truth, estimate = (names[int(one)] if names else float(one) for one in pair)
        case = cohort.examples[index].case
        yield Observation(target.value, f"out of fold, {source}", case, truth, estimate)


def useful_outputs(scored: list[Scored]) -> dict[Target, int]:
    """Those that beat guessing, with their columns. Coverage needs both of its ends."""
    proven = {one.target: column for column, one in enumerate(scored) if one.proven}
    dropped = () if set(ENDS) <= proven.keys() else ENDS
    return {target: column for target, column in proven.items() if target not in dropped}


def views_of(estimates: Values, outputs: dict[Target, int]) -> list[View]:
    """As the analysis will find them, from the network's own outputs."""
    return [view_of({target: row[at] for target, at in outputs.items()}) for row in estimates]


def error_table(cohort: Cohort, scored: Scored, views: list[View]) -> dict[View, Evidence]:
    """From one examination of each patient. A view with too few takes the errors of all.

    It then raises no flags.
    """
    target = scored.target
    patients = [cohort.examples[index].patient for index in scored.examples]
    _, first = np.unique(patients, return_index=True)

    def fit(rows: NDArray[np.intp]) -> Evidence:
        method = evidence.fit_class if target in CLASSES else evidence.fit_number
        return method(target, scored.truth[rows], scored.estimate[rows])

    table = {}
    if target in CLASSES:
        table = dict.fromkeys(View, Evidence(margin=SURE, flags=False))
    with suppress(evidence.UnprovenError):
        table = dict.fromkeys(View, fit(first).model_copy(update={"flags": False}))
    for view in View:
        with suppress(evidence.UnprovenError):
            own = fit(first[[views[index] is view for index in scored.examples[first]]])
            table[view] = own.model_copy(update={"flags": target not in _NEVER_FLAGS})
    return table
