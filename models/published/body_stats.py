"""Run an imported body-stats model, and turn its folds' scores into estimates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from models.estimates import Estimate
from models.published.description import Z_99, BodyStatsDescription, Evidence
from models.published.engine import Fold
from models.published.errors import ModelError
from models.published.targets import (
    CLASSES,
    ENDS,
    OF_THE_PATIENT,
    SHARPEST_SOFT_CODE,
    SOFTEST_SHARP_CODE,
    TRAINED_RANGES,
    VERTEBRAE,
    Target,
    View,
    view_of,
)
from models.published.voxels import Slices, centred, normalise, resample
from models.regions import Image, Values

Scores = Mapping[Target, Values]

_LEAST_TRUNK_LEVELS = 2
_WEAK = "This estimate is too often wrong to contradict a header"
_UNSURE = "The model is not sure enough to contradict a header"
_NO_TRUNK = "Too little of the chest or abdomen is in view to contradict a header"


def prepare(slices: Slices, model: BodyStatsDescription) -> Image:
    # A scan's own mean and deviation also count what is then cropped.
    voxels = resample(slices, model.spacing_mm, None if model.intensity.per_scan else model.shape)
    return centred(normalise(voxels, model.intensity), model.shape)


@dataclass(frozen=True)
class BodyStats:
    description: BodyStatsDescription
    folds: Sequence[Fold]

    def scores(self, slices: Slices) -> Scores:
        """Each output, from each fold, before any calibration."""
        batch = prepare(slices, self.description)[None, None]
        scores = np.array([fold(batch)[0] for fold in self.folds], np.float64)
        if not np.isfinite(scores).all():
            raise ModelError(f"{self.description.name} gave values that are not finite")
        return dict(zip(self.description.outputs, scores.T, strict=True))


def _number(scores: Values, evidence: Evidence | None) -> Estimate:
    value = max(float(scores.mean()), 0.0)
    if evidence is None:
        return Estimate(value)
    margin = math.hypot(evidence.margin, Z_99 * scores.std())
    return Estimate(value, low=max(value - margin, 0.0), high=value + margin)


def class_of(names: Sequence[str], score: float) -> str:
    code = math.floor(score + 0.5)
    if len(names) == 2:
        return names[code >= 1]
    return names[code if 0 <= code < len(names) else -1]


def _class(names: Sequence[str], scores: Values, evidence: Evidence | None) -> Estimate:
    name = class_of(names, float(scores.mean()))
    if len(names) == 2:
        scores = np.clip(scores, 0, 1)
    sure = evidence and np.abs(scores - names.index(name)).max() <= evidence.margin
    return Estimate(name, doubt=None if sure else _UNSURE)


def _kernel(code: Estimate) -> Estimate:
    """Sure if the code's interval holds no kernel of the other class."""
    sharp = float(code.value or 0) > (SHARPEST_SOFT_CODE + SOFTEST_SHARP_CODE) / 2
    if sharp:
        sure = code.low is not None and code.low > SHARPEST_SOFT_CODE
    else:
        sure = code.high is not None and code.high < SOFTEST_SHARP_CODE
    return Estimate("sharp" if sharp else "soft", doubt=None if sure else _UNSURE)


def _estimate(target: Target, scores: Values, evidence: Evidence | None) -> Estimate:
    if target in CLASSES:
        estimate = _class(CLASSES[target], scores, evidence)
    else:
        estimate = _number(scores, evidence)
    if target is Target.KERNEL:
        estimate = _kernel(estimate)
    least, most = TRAINED_RANGES.get(target, (-math.inf, math.inf))
    if not least <= scores.mean() <= most:
        return replace(estimate, doubt="The estimate lies outside the range of the training set")
    return estimate if evidence and evidence.flags else replace(estimate, doubt=_WEAK)


def _vertebra(score: float) -> int:
    """Its index in `VERTEBRAE`. A score up to two levels past an end counts as that end."""
    level, last = math.floor(score + 0.5), len(VERTEBRAE) - 1
    return min(max(level, 1), last) if -1 <= level <= last + 2 else 0


def check_names(outputs: Sequence[Target]) -> set[str]:
    return {"coverage" if one in ENDS else one.value for one in outputs}


def estimates(model: BodyStatsDescription, scores: Scores) -> dict[str, Estimate]:
    """By check name."""
    means = {target: float(folds.mean()) for target, folds in scores.items()}
    view = view_of(means)
    found: dict[str, Estimate] = {}
    for target in scores.keys() - ENDS:
        table = model.errors.get(target, {})
        evidence = table.get(view, table.get(View.ANY))
        folds = scores[target] - (evidence.bias if evidence else 0)
        found[target.value] = _estimate(target, folds, evidence)
        if target is Target.KERNEL:
            found["kernel_code"] = _number(folds, evidence)
    if set(ENDS) <= means.keys():
        top, bottom = (_vertebra(means[end]) for end in ENDS)
        # The training label is 0 where no vertebra is in view.
        if 0 < top <= bottom and means[Target.BOTTOM_VERTEBRA] >= 0.5:
            found["coverage"] = Estimate(f"{VERTEBRAE[top]}-{VERTEBRAE[bottom]}")
        else:
            found["coverage"] = Estimate(doubt="No vertebra was made out")
        trunk_levels = bottom - max(top, VERTEBRAE.index("T1")) + 1
        # For CT the built-in models have already looked for a trunk.
        if model.modality == "MR" and trunk_levels < _LEAST_TRUNK_LEVELS:
            for name in found.keys() & OF_THE_PATIENT:
                found[name] = replace(found[name], doubt=_NO_TRUNK)
    return {name: replace(estimate, model=model.id) for name, estimate in found.items()}
