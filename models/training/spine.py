"""Train the spine network on real, straightened spines with model-labelled vertebral centres."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.builtin.position import Correction
from models.builtin.spine import BANDS, STEP_MM, Spine, resample_z
from models.builtin.survey import Anatomy
from models.regions import Image, Values
from models.training.networks import SpineNet
from models.training.tables import read_rows
from models.vertebrae import LAST_RIB, NAMES, POSITION_MM

_LABELS = Path(__file__).parent / "model_labelled_levels.csv"
_BATCH, _LENGTH = 12, 80
_KNOTS_MM = [POSITION_MM[name] for name in ("L4", "T12", "T6", "T1")]


@dataclass(frozen=True)
class Centres:
    """The z of some vertebral bodies, and the lowest vertebra that bears ribs."""

    z_mm: Mapping[str, float]
    last_rib: str


def model_labelled() -> dict[str, Centres]:
    """Our own labels for the corpus, by SeriesInstanceUID."""
    rows = read_rows(_LABELS)
    return {
        one["series_uid"]: Centres(
            {r["level"]: float(r["z_mm"]) for r in rows if r["series_uid"] == one["series_uid"]},
            one["last_rib"],
        )
        for one in rows
    }


@dataclass(frozen=True)
class LabelledSpine:
    """`count` numbers the vertebrae at each z, L5 being 0. It is NaN beyond the labelled ones."""

    spine: Spine
    count: Values
    last_rib: int

    @classmethod
    def from_centres(cls, spine: Spine, centres: Centres) -> "LabelledSpine":
        names = sorted(centres.z_mm, key=centres.z_mm.__getitem__)
        z, count = np.array([centres.z_mm[n] for n in names]), [NAMES.index(n) for n in names]
        z = np.r_[z[0] - (z[1] - z[0]) / 2, z, z[-1] + (z[-1] - z[-2]) / 2]
        ends = np.r_[count[0] - 0.5, count, count[-1] + 0.5]
        counts = np.interp(spine.z_mm, z, ends, left=np.nan, right=np.nan)
        return cls(spine, counts, NAMES.index(centres.last_rib))


def fit_correction(labelled: Sequence[tuple[Anatomy, Centres]]) -> Correction:
    """Least squares from the uncorrected body position at each centre to the average spine's."""
    read_mm, true_mm, size = np.array(
        [
            (anatomy.positions.at(np.array(z_mm)), POSITION_MM[name], anatomy.size)
            for anatomy, centres in labelled
            for name, z_mm in centres.z_mm.items()
        ]
    ).T
    # The truth is the predictor: regressing on the noisy reading would flatten the spine.
    hats = np.column_stack([np.interp(true_mm, _KNOTS_MM, row) for row in np.eye(len(_KNOTS_MM))])
    fitted = np.linalg.lstsq(np.column_stack([hats, size]), read_mm - true_mm)[0].round(1)
    *excess_mm, size_mm = fitted.tolist()
    return Correction(np.add(excess_mm, _KNOTS_MM).round(1).tolist(), excess_mm, size_mm)


def _warped(view: Image, pose: Sequence[Sequence[float]]) -> Image:
    size = view.shape[::-1]
    return np.asarray(cv2.warpAffine(view, np.array(pose), size, borderMode=cv2.BORDER_REPLICATE))


def _reshaped(piece: Image, rng: np.random.Generator) -> Image:
    """Another patient's build: other sizes, another tilt of the discs and slope of the ribs."""
    stretch, tilt = rng.uniform(0.88, 1.12), rng.normal(0, 0.2)
    pose = [[stretch, 0, 40 * (1 - stretch) + rng.normal(0, 1.5)], [tilt, 1, -24 * tilt]]
    views = [_warped(band, pose) for band in piece[:BANDS]]
    for side in piece[BANDS:]:
        slope = rng.normal(0, 0.15)
        pose = [
            [rng.uniform(0.85, 1.15), 0, rng.normal(0, 1.2)],
            [slope, 1, rng.normal() - 12 * slope],
        ]
        # Noise and contrast raise the brightest pixel of soft tissue.
        views.append(np.maximum(_warped(side, pose), rng.uniform(-50, 130)))
    return np.array(views, np.float32)


def _draw(one: LabelledSpine, rng: np.random.Generator) -> tuple[Image, Values]:
    """A reshaped piece, as if scanned with thicker slices or at another bone density."""
    z_mm, hu = one.spine.z_mm, one.spine.hu.transpose(1, 0, 2)
    if rng.random() < 0.5:
        thickness = rng.triangular(3, 4, 10)
        blurred = cv2.GaussianBlur(hu.reshape(len(hu), -1), (1, 9), 0, sigmaY=thickness / 7)
        thick = np.arange(z_mm[0] + rng.uniform(0, thickness), z_mm[-1], thickness)
        hu, z_mm = resample_z(blurred.reshape(hu.shape).astype(np.float32), z_mm, thick), thick
    # The lumbar spine matters most and is the scarcest.
    odds = np.nan_to_num(np.interp(one.count, (LAST_RIB, LAST_RIB + 5), (8.0, 0.5)))
    middle = rng.choice(one.spine.z_mm, p=odds / odds.sum())
    wanted = middle + (np.arange(_LENGTH) - _LENGTH / 2) * STEP_MM * rng.uniform(0.72, 1.2)
    # A scan can end anywhere.
    ends_mm = middle + rng.uniform(20, 300, 2) * (-1, 1)
    seen = np.clip(wanted, *ends_mm)
    views = _reshaped(resample_z(hu, z_mm, seen).transpose(1, 0, 2), rng)
    views += np.maximum(views - 70, 0) * rng.uniform(-0.5, 0.5) + rng.normal(0, 12)
    views += rng.standard_normal(views.shape, np.float32) * rng.uniform(0, 20)
    count = np.interp(wanted, one.spine.z_mm, one.count, left=np.nan, right=np.nan)
    return views, np.where(seen == wanted, count, np.nan)


def losses(
    network: SpineNet, spines: Sequence[LabelledSpine], rng: np.random.Generator
) -> Iterator[Tensor]:
    odds = np.array([np.sqrt(1 + (one.count < LAST_RIB).sum()) for one in spines])
    while True:
        batch = [spines[at] for at in rng.choice(len(spines), _BATCH, p=odds / odds.sum())]
        drawn = [_draw(one, rng) for one in batch]
        hu, count = (torch.from_numpy(np.array(part)).float() for part in zip(*drawn, strict=True))
        known, count = count.isfinite(), count.nan_to_num()
        cosine, sine, *sides = network(hu).unbind(1)
        turn = 2 * np.pi * count
        phase_loss = (cosine - turn.cos()).square() + (sine - turn.sin()).square()
        has_rib = count > torch.tensor([[one.last_rib - 0.5] for one in batch])
        rib_loss = sum(
            functional.binary_cross_entropy_with_logits(
                side, has_rib * 0.98 + 0.01, reduction="none"
            )
            for side in sides
        )
        yield (phase_loss + rib_loss)[known].mean()
