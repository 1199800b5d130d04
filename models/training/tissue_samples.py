"""Training pairs for the tissue network: painted SAROS maps and model-labelled real slices."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from models.regions import AIR_HU, Image, Labels, Mask, Region
from models.training.brush import Brush, blur, depth, mix
from models.training.paint import paint
from models.training.saros import IGNORE, TO_REGION, Case
from models.training.scanner import degrade, field_of_view, surroundings

PATCH = (192, 224)
_CANVAS = (224, 288)
_REAL_SHARE = 0.3


@dataclass(frozen=True)
class Sample:
    """HU, regions without arms, and arms as 0 or 1. Either label may be IGNORE."""

    hu: Image
    regions: Labels
    arms: Labels


def leanness(codes: Labels) -> float:
    """1 for almost no subcutaneous fat, 0 where it is 40% of the cross-section."""
    share = np.count_nonzero(codes == Region.SUBCUTANEOUS) / max(int(np.count_nonzero(codes)), 1)
    return float(np.clip((0.4 - share) / 0.3, 0, 1))


def _pose(body: Mask, brush: Brush) -> NDArray[Any]:
    """A random turn, stretch and mirror that puts the body near the middle of the canvas."""
    x, y, width, height = cv2.boundingRect(body.view(np.uint8))
    angle = np.radians(brush.rng.normal(0, 16 if brush.chance(0.1) else 5))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = [brush.between(0.93, 1.07) * brush.rng.choice([-1, 1]), brush.between(0.9, 1.1)]
    linear = turn * stretch * brush.between(0.85, 1.1)
    middle = np.array(_CANVAS[::-1]) / 2 + brush.rng.normal(0, 6, 2)
    return np.column_stack([linear, middle - linear @ [x + width / 2, y + height / 2]])


def _moved(labels: Labels, pose: NDArray[Any]) -> Labels:
    return np.asarray(
        cv2.warpAffine(labels, pose, _CANVAS[::-1], flags=cv2.INTER_NEAREST), np.uint8
    )


def _moved_hu(hu: Image, pose: NDArray[Any], outside: float = AIR_HU) -> Image:
    return np.asarray(cv2.warpAffine(hu, pose, _CANVAS[::-1], borderValue=(outside,)), np.float32)


def _thinned(codes: Labels, brush: Brush) -> Labels:
    """Strip subcutaneous fat from the outside in, down to little more than skin."""
    outside = codes <= Region.SUBCUTANEOUS
    keep = depth(codes > 0) * brush.between(0.15, 1.5) + brush.between(1, 2.5)
    return np.where(outside & (depth(outside) > keep), 0, codes).astype(np.uint8)


def _finished(sample: Sample, brush: Brush) -> Sample:
    if brush.chance(0.15):
        outside = ~field_of_view(brush)
        sample.hu[outside] = AIR_HU
        sample.regions[outside] = sample.arms[outside] = 0
    top, left = (int(brush.rng.integers(a - b + 1)) for a, b in zip(_CANVAS, PATCH, strict=True))
    box = np.s_[top : top + PATCH[0], left : left + PATCH[1]]
    return Sample(sample.hu[box], sample.regions[box], sample.arms[box])


def _cumulative_odds(maps: Iterable[Labels]) -> NDArray[np.float64]:
    """Favour the abdomen, and lean patients most of all."""

    def odds(codes: Labels) -> float:
        counts = np.bincount(codes.ravel(), minlength=256)
        if counts[1:].sum() < 100:
            return 0
        if counts[Region.ABDOMEN] > 0.25 * counts[1:].sum():
            return 2 + 3 * leanness(codes)
        return 1.3 if counts[Region.ABDOMEN] + counts[Region.LUNG] else 0.6

    weights = np.array([odds(codes[::3, ::3]) for codes in maps])
    return np.cumsum(weights / max(weights.sum(), 1))


def _harder(hu: Image, regions: Labels, brush: Brush) -> Image:
    """Take away the fat and contrast that made a real slice easy to label."""
    abdomen = regions == Region.ABDOMEN
    if brush.chance(0.35):
        fat = blur(abdomen & (hu < 20) & (hu > -200), 0.5) * brush.blobs(16, brush.between(-2, 0.3))
        hu = mix(hu, brush.between(5, 55) + brush.field(1) * 10, fat)
    if brush.chance(0.3):
        soft = (hu > 50) & (regions != Region.BONE) & (regions != IGNORE)
        hu = mix(hu, 45 + brush.field(1) * 6, blur(soft, 0.5) * brush.between(0.5, 0.95))
    if brush.chance(0.25):
        bowel = blur((depth(abdomen) > 2) & (hu > 0) & (hu < 90), 0.7) * brush.blobs(4, 0.8)
        hu = mix(hu, brush.between(150, 800), bowel)
    hu = np.asarray(hu + np.maximum(hu - 80, 0) * brush.between(-0.35, 0.35), np.float32)
    return mix(hu, hu * brush.between(0.6, 1.1), (hu < 0) & (hu > -200))


class Sampler:
    """Draws painted slices and, once there are model-labelled `real` ones, those too."""

    def __init__(
        self, cases: Sequence[Case], real: Sequence[Sample], rng: np.random.Generator
    ) -> None:
        self._brush = Brush(rng, _CANVAS)
        self._slices = [(case, index) for case in cases for index in range(len(case.z_mm))]
        self._odds = _cumulative_odds(case.codes[index] for case, index in self._slices)
        self._real = real
        self._real_odds = _cumulative_odds(one.regions for one in real)
        self._abdomens = [one for one in real if (one.regions == Region.ABDOMEN).sum() > 7000]

    def draw(self) -> Sample:
        real = self._real and self._brush.chance(_REAL_SHARE)
        return _finished(self._draw_real() if real else self._draw_painted(), self._brush)

    def _draw_real(self) -> Sample:
        brush = self._brush
        one = self._real[int(np.searchsorted(self._real_odds, brush.rng.random()))]
        pose = _pose((one.regions > 0) & (one.regions != IGNORE), brush)
        regions = _moved(one.regions, pose)
        hu = _harder(_moved_hu(one.hu, pose), regions, brush)
        return Sample(degrade(hu, brush, 0.6), regions, _moved(one.arms, pose))

    def _viscera(self, cavity: Mask) -> Image | None:
        """A real abdomen's contents, stretched over this cavity. NaN where they do not reach."""
        if not (self._abdomens and cavity.sum() > 4000 and self._brush.chance(0.6)):
            return None
        donor = self._abdomens[self._brush.rng.integers(len(self._abdomens))]
        inside = donor.regions == Region.ABDOMEN
        have, want = (np.array(cv2.boundingRect(m.view(np.uint8))) for m in (inside, cavity))
        scale = want[2:] / have[2:] * self._brush.between(1.02, 1.25)
        scale[0] *= self._brush.rng.choice([-1, 1])
        shift = want[:2] + want[2:] / 2 - scale * (have[:2] + have[2:] / 2)
        contents = np.where(inside, donor.hu, np.nan).astype(np.float32)
        return _moved_hu(contents, np.column_stack([np.diag(scale), shift]), np.nan)

    def _draw_painted(self) -> Sample:
        brush = self._brush
        case, index = self._slices[np.searchsorted(self._odds, brush.rng.random())]
        pose = _pose(case.codes[index] > 0, brush)
        codes = _moved(case.codes[index], pose)
        if brush.chance(0.2):
            codes = _thinned(codes, brush)
        body = codes > 0
        if case.arms is None:
            arms = np.full_like(codes, IGNORE)
        else:
            arms = _moved(case.arms[index], pose) * body
        lean = float(np.clip(leanness(codes) + brush.between(-0.4, 0.4), 0, 1))
        hu = paint(codes, brush, lean, self._viscera(codes == Region.ABDOMEN))
        hu = np.where(body, hu, surroundings(body, brush))
        return Sample(degrade(hu, brush, 0.9), TO_REGION[codes], arms)
