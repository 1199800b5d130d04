"""The examinations to train on, and their five folds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from models.published.targets import FOLDS, Target
from models.regions import Values

# So many labels must differ from the commonest one, or there is nothing to learn.
_LEAST_VARIED = 2 * FOLDS


@dataclass(frozen=True)
class Example:
    """`case` and `patient` are digests. A label or feature that is not known is left out.

    `volume` is a NumPy file in RAS with cubic voxels: HU for CT, and standardised for MR.
    """

    case: str
    patient: str
    volume: Path
    labels: dict[Target, float]
    features: dict[str, float]


def learnable(examples: Sequence[Example], targets: Sequence[Target]) -> tuple[Target, ...]:
    def varied(target: Target) -> int:
        counts = Counter(one.labels[target] for one in examples if target in one.labels)
        return counts.total() - max(counts.values(), default=0)

    return tuple(target for target in targets if varied(target) >= _LEAST_VARIED)


@dataclass(frozen=True)
class Cohort:
    examples: Sequence[Example]
    targets: tuple[Target, ...]

    @cached_property
    def labels(self) -> Values:
        """[example, target], with NaN where there is none."""
        return np.array(
            [[one.labels.get(target, np.nan) for target in self.targets] for one in self.examples]
        )

    @cached_property
    def folds(self) -> NDArray[np.intp]:
        """The fold that holds each example out. Digests sort at random, so patients are dealt."""
        _, patients = np.unique([one.patient for one in self.examples], return_inverse=True)
        return np.asarray(patients % FOLDS)

    def split(self, fold: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The examples to train on, and those held out."""
        return np.flatnonzero(self.folds != fold), np.flatnonzero(self.folds == fold)
