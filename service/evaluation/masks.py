"""Predicted tissue labels against true ones."""

from collections.abc import Iterator

import cv2
import numpy as np

from models.regions import Image, Labels, TissueLabel
from models.training.observations import Observation, dice

_NAMES = {
    TissueLabel.MUSCLE: "muscle",
    TissueLabel.SAT: "SAT",
    TissueLabel.VAT: "VAT",
    TissueLabel.MUSCULAR_FAT: "muscular fat",
}
_BODY_HU = -800


def with_skin(labels: Labels, hu: Image) -> Labels:
    """The second paper's step for truths whose SAT includes the skin: a 5 by 5 dilation.

    It takes only unlabelled pixels inside the body.
    """
    grown = cv2.dilate((labels == TissueLabel.SAT).view(np.uint8), np.ones((5, 5), np.uint8))
    skin = (grown > 0) & (labels == 0) & (hu > _BODY_HU)
    return np.where(skin, np.uint8(TissueLabel.SAT), labels)


def score_masks(
    found: Labels, truth: Labels, pixel_cm2: float, cohort: str, case: str
) -> Iterator[Observation]:
    """Dice over [slice, row, column], and the mean area, of each tissue that the truth has."""
    for tissue, name in _NAMES.items():
        ours, theirs = found == tissue, truth == tissue
        if theirs.any():
            yield Observation(f"{name} Dice", cohort, case, None, dice(ours, theirs))
            true_cm2, our_cm2 = (float(one.sum()) * pixel_cm2 / len(one) for one in (theirs, ours))
            yield Observation(f"{name} area, cm2", cohort, case, true_cm2, our_cm2)
