"""What a model's estimates beside a site's headers show: its bias, its margin, and if it may flag.

Some headers are wrong. Those that are plainly wrong are left out. The rest can only widen a
margin, which costs missed errors and not false flags.
"""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import median, mode

import numpy as np
from scipy.stats import median_abs_deviation

from models.published.description import SURE, Z_99, Evidence
from models.published.targets import CLASSES, TRAINED_RANGES, Target
from models.regions import Mask, Values
from models.training.observations import upper_bound

LEAST_CASES = 200
_FALSE_FLAGS = 0.01
# The paper's 99th percentile of weight errors lies at about five robust deviations.
_GROSS_DEVIATIONS = 8.0
_MOST_WRONG = 0.25
_PLACEHOLDER_SHARE = 0.2
_MOST_OF_A_GUESS = 0.9
_LEAST_MARGIN = 0.01


class UnprovenError(Exception):
    """The cases do not support a fit. The message says why."""


def losses(target: Target, truth: Values, estimate: Values) -> tuple[Values, Values]:
    """Case by case, of the estimate and of the best constant. A class is given as its code."""
    if target in CLASSES:
        return np.asarray(truth != estimate, float), np.asarray(truth != mode(truth), float)
    return np.abs(estimate - truth), np.abs(median(truth) - truth)


def beats_guessing(target: Target, truth: Values, estimate: Values) -> bool:
    """By a tenth of the guess's error, and by two standard errors."""
    own, guess = losses(target, truth, estimate)
    gain = guess - own
    least = max((1 - _MOST_OF_A_GUESS) * guess.mean(), 2 * gain.std() / math.sqrt(len(gain)))
    return bool(gain.mean() > least)


def _believable(target: Target, header: Values, error: Values) -> Mask:
    """Only people mistype. Where the scanner wrote the header, every error is the model's."""
    if target not in TRAINED_RANGES:
        return np.ones(len(header), bool)
    least, most = TRAINED_RANGES[target]
    counts = Counter(header.tolist())
    defaults = [one for one, count in counts.items() if count > _PLACEHOLDER_SHARE * len(header)]
    kept = (header >= least) & (header <= most) & ~np.isin(header, defaults)
    if kept.any():
        reach = _GROSS_DEVIATIONS * median_abs_deviation(error[kept], scale="normal")
        kept &= np.abs(error - np.median(error[kept])) <= reach
    return np.asarray(kept)


def _require(count: int) -> None:
    if count < LEAST_CASES:
        raise UnprovenError(f"{count} usable cases, and {LEAST_CASES} are needed")


def fit_number(
    target: Target,
    header: Values,
    estimate: Values,
    *,
    slips: Sequence[bool] = (),
    relative: bool = False,
) -> Evidence:
    """`slips` marks headers known to be mistyped. A `relative` fit is of the logarithms."""
    _require(len(header))
    error = np.log(estimate / header) if relative else estimate - header
    kept = ~np.array(slips) if slips else np.ones(len(header), bool)
    kept[kept] = _believable(target, header[kept], error[kept])
    if kept.mean() < 1 - _MOST_WRONG:
        raise UnprovenError(f"{1 - kept.mean():.0%} of the headers look mistyped or like a default")
    header, estimate, error = header[kept], estimate[kept], error[kept]
    _require(len(header))
    bias = float(np.median(error))
    corrected = estimate / math.exp(bias) if relative else estimate - bias
    if not beats_guessing(target, header, corrected):
        raise UnprovenError("the estimates are no closer to the headers than a guess")
    # A new case exceeds the error of this rank with a chance of at most `_FALSE_FLAGS`.
    rank = math.ceil((1 - _FALSE_FLAGS) * (len(error) + 1))
    margin = max(
        np.sort(np.abs(error - bias))[rank - 1],
        Z_99 * median_abs_deviation(error, scale="normal"),
        _LEAST_MARGIN,
    )
    return Evidence(margin=round(float(margin), 4), flags=True, bias=round(bias, 4))


def fit_class(target: Target, header: Values, estimate: Values) -> Evidence:
    """From codes. Every disagreement is held against the model, even where it was unsure."""
    _require(len(header))
    if not beats_guessing(target, header, estimate):
        raise UnprovenError("the estimates are no closer to the headers than a guess")
    # A header that names an agent is never flagged.
    open_to_flags = header == 0 if target is Target.CONTRAST else np.ones(len(header), bool)
    wrong, count = int((header != estimate)[open_to_flags].sum()), int(open_to_flags.sum())
    if not count or upper_bound(wrong, count) > _FALSE_FLAGS:
        raise UnprovenError(f"{wrong} of {count} disagree, which does not show under 1 in 100")
    return Evidence(margin=SURE, flags=True)
