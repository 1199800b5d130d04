"""What a model said about one case beside the truth, and the papers' statistics on many such."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from models.regions import Mask, Values

# F1 is that of these classes. With none of them present it is the micro average.
_POSITIVE = {"M", "present", "sharp"}

Figures = dict[str, float | int]


@dataclass(frozen=True)
class Observation:
    """A class or a number against its truth, or a score such as Dice, which has no truth.

    `estimate` is None where the model abstained. `cohort` names the set that was measured.
    """

    output: str
    cohort: str
    case: str
    truth: float | str | None
    estimate: float | str | None
    low: float | None = None
    high: float | None = None

    @property
    def loss(self) -> float:
        """Lower is better: 1 for a wrong class, a number's absolute error, or minus a score."""
        assert self.estimate is not None
        if isinstance(self.truth, str):
            return float(self.truth != self.estimate)
        estimate = float(self.estimate)
        return -estimate if self.truth is None else abs(estimate - self.truth)


@dataclass(frozen=True)
class Comparison:
    """Two models on the cases that both answered. A negative difference favours the first."""

    output: str
    cohort: str
    cases: int
    test: str
    mean_loss_difference: float
    p: float
    holm_p: float = 1.0


def dice(found: Mask, truth: Mask) -> float | None:
    """None where both are empty."""
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return float(2 * np.count_nonzero(found & truth) / total) if total else None


def grouped(observations: Iterable[Observation]) -> dict[tuple[str, str], list[Observation]]:
    """By output and cohort, in the order of first appearance."""
    groups = defaultdict(list)
    for one in observations:
        groups[one.output, one.cohort].append(one)
    return dict(groups)


def upper_bound(wrong: int, count: int) -> float:
    """The exact one-sided 95% upper bound of a rate."""
    return float(stats.binomtest(wrong, count, alternative="less").proportion_ci().high)


def _spread(name: str, values: Values) -> Figures:
    low, high = np.percentile(values, (25, 75))
    spread = {"sd": float(values.std(ddof=1)), "iqr": float(high - low)} if len(values) > 1 else {}
    return {name: float(values.mean()), **spread}


def _classes(answered: Sequence[Observation]) -> Figures:
    wrong = sum(one.truth != one.estimate for one in answered)
    hits = sum(one.truth == one.estimate and one.truth in _POSITIVE for one in answered)
    positives = sum((one.truth in _POSITIVE) + (one.estimate in _POSITIVE) for one in answered)
    return {
        "wrong": wrong,
        "wrong_rate_bound": upper_bound(wrong, len(answered)),
        "f1": 2 * hits / positives if positives else 1 - wrong / len(answered),
    }


def _numbers(answered: Sequence[Observation]) -> Figures:
    truth, estimate = np.array([(one.truth, one.estimate) for one in answered], float).T
    error = estimate - truth
    figures = _spread("mae", np.abs(error)) | {"bias": float(error.mean())}
    figures["worst"] = float(np.abs(error).max())
    if (truth > 0).all():
        figures["mrae"] = float((np.abs(error) / truth).mean())
    if np.ptp(truth):
        figures["r2"] = float(1 - np.square(error).mean() / truth.var())
    low, high = np.array([(one.low, one.high) for one in answered], float).T
    if (bounded := np.isfinite(low) & np.isfinite(high)).any():
        outside = int(((truth < low) | (truth > high)).sum())
        figures["interval_coverage"] = float(1 - outside / bounded.sum())
        figures["outside"] = outside
        figures["outside_rate_bound"] = upper_bound(outside, int(bounded.sum()))
    return figures


def summarise(group: Sequence[Observation]) -> Figures:
    """The figures of one output in one cohort. All but `cases` are over the answered ones."""
    answered = [one for one in group if one.estimate is not None]
    counts: Figures = {"cases": len(group), "answered": len(answered)}
    if not answered:
        return counts
    if answered[0].truth is None:
        return counts | _spread("mean", np.array([one.estimate for one in answered], float))
    return counts | (_classes if isinstance(answered[0].truth, str) else _numbers)(answered)


def holm(p: Sequence[float]) -> list[float]:
    order = np.argsort(p, kind="stable")
    stepped = np.maximum.accumulate(np.array(p)[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return [float(one) for one in stepped[np.argsort(order)]]


def compare(first: Iterable[Observation], second: Iterable[Observation]) -> list[Comparison]:
    """Two-sided tests: exact McNemar for classes, else Wilcoxon. Holm corrects across them all."""
    other = {(one.output, one.cohort, one.case): one for one in second if one.estimate is not None}
    found = []
    for (output, cohort), group in grouped(
        one for one in first if one.estimate is not None
    ).items():
        pairs = [(one, other.get((output, cohort, one.case))) for one in group]
        differences = np.array([a.loss - b.loss for a, b in pairs if b])
        if not len(differences):
            continue
        test = "mcnemar" if isinstance(group[0].truth, str) else "wilcoxon"
        if not (discordant := int(np.count_nonzero(differences))):
            p = 1.0
        elif test == "mcnemar":
            p = stats.binomtest(int((differences > 0).sum()), discordant).pvalue
        else:
            p = float(stats.wilcoxon(differences).pvalue)
        mean = float(differences.mean())
        found.append(Comparison(output, cohort, len(differences), test, mean, float(p)))
    adjusted = holm([one.p for one in found])
    return [replace(one, holm_p=p) for one, p in zip(found, adjusted, strict=True)]
