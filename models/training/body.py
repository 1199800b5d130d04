"""Train the body network on the SAROS maps.

Few maps have vertebral levels, but all have true z. So the network learns a position that must rise
in step with z in every scan, and the scans with published centres tie that position to the spine.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from models.grid import OUTLINE_SHAPE, PIXEL_MM, one_hot, outline
from models.regions import Labels, Region
from models.training.brush import Brush
from models.training.networks import BodyNet
from models.training.saros import Case
from models.vertebrae import SCALE_SD, known_positions_mm

_SCANS, _SLICES = 10, 6
# g/cm3 by region. Arms are left out, since they are often outside the scan.
_DENSITY = np.array([0, 0.95, 1.04, 0.98, 0.27, 1.35, 1.0, 1.0, 1.04, 0])


@dataclass(frozen=True)
class Subject:
    """A case with its labels. Positions and mass are NaN where they are unknown."""

    regions: Labels
    z_mm: NDArray[np.float64]
    positions_mm: NDArray[np.float64]
    male: bool
    trunk_kg: float


def trunk_kg(regions: Labels, z_mm: NDArray[np.float64]) -> float:
    """The mass from the pelvic floor to the top of the lungs, or NaN if either is out of view."""
    counts = np.array([np.bincount(one.ravel(), minlength=len(Region)) for one in regions])
    lung, abdomen = (
        np.flatnonzero(counts[:, Region.LUNG]),
        np.flatnonzero(counts[:, Region.ABDOMEN]),
    )
    if not (len(lung) and len(abdomen)) or abdomen[0] == 0 or lung[-1] == len(regions) - 1:
        return np.nan
    trunk = slice(abdomen[0] - 1, lung[-1] + 1)
    return float((counts @ _DENSITY * np.gradient(z_mm))[trunk].sum() * PIXEL_MM**2 / 1e6)


def subject(case: Case, centres: dict[str, float]) -> Subject:
    regions = case.regions()
    positions = known_positions_mm(centres, case.z_mm) if centres else case.z_mm * np.nan
    return Subject(regions, case.z_mm, positions, case.male, trunk_kg(regions, case.z_mm))


def upright(case: Case) -> bool:
    """False for a map that was published upside down, with its lungs below its abdomen."""
    lung, abdomen = ((case.codes == one).sum((1, 2)) for one in (Region.LUNG, Region.ABDOMEN))
    if not (lung.any() and abdomen.any()):
        return True
    return bool(np.average(case.z_mm, weights=lung) > np.average(case.z_mm, weights=abdomen))


def _with_faults(maps: Labels, brush: Brush) -> Labels:
    """Add the mistakes that the tissue network makes, and a field of view that cuts the body."""
    if brush.chance(0.35):
        bone = (maps == Region.BONE).view(np.uint8)
        shifted = cv2.dilate(bone, np.ones((2, 2), np.uint8)) > 0
        maps[shifted & (brush.field(4) > 0)] = Region.BONE
        maps[(bone > 0) & (brush.field(2) > brush.between(1, 2.5))] = Region.MUSCLE
    if brush.chance(0.4):
        mistakes = [(2, 3), (3, 2), (1, 2), (2, 1), (3, 5), (3, 4), (4, 3), (6, 3), (7, 5)]
        before, after = mistakes[brush.rng.integers(len(mistakes))]
        maps[(maps == before) & (brush.field(2) > brush.between(1.2, 2.5))] = after
    if brush.chance(0.3):
        x = brush.columns - OUTLINE_SHAPE[1] / 2 - brush.between(-4, 4)
        y = brush.rows - OUTLINE_SHAPE[0] / 2 - brush.between(-5, 5)
        reach = np.hypot(x, y) if brush.chance(0.6) else np.maximum(abs(x), abs(y))
        maps[reach > brush.between(36, 51)] = 0
    return maps


def _views(one: Subject, brush: Brush) -> tuple[Labels, NDArray[np.intp], float]:
    """Some slices of one subject under one distortion, and the change in mass that it implies."""
    count = len(one.z_mm)
    span = min(count, int(brush.rng.integers(8, 26)))
    start = np.clip(brush.rng.integers(-3, count - span + 4), 0, count - span)
    chosen = start + brush.rng.choice(span, _SLICES, replace=span < _SLICES)
    size = brush.rng.normal(1, 0.03)
    stretch = size * brush.rng.normal(1, 0.035, 2)
    maps = []
    for index in chosen:
        angle = np.radians(brush.rng.normal(0, 5))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        mirror = [brush.rng.choice([-1, 1]), 1]
        moved = outline(one.regions[index], turn * stretch * mirror)
        moved = np.roll(moved, brush.rng.integers(-2, 3, 2), (0, 1))
        maps.append(_with_faults(moved, brush))
    return np.stack(maps), chosen, float(size * stretch.prod())


def _position_loss(position: Tensor, error: Tensor, z: Tensor, known: Tensor) -> Tensor:
    """Student's t likelihood, with each scan's unknown offset and scale integrated out."""
    anchored = known[:, :1].isfinite()
    z = z - z.mean(1, keepdim=True)
    free = position - z
    residual = torch.where(anchored, position - known.nan_to_num(), free - free.mean(1, True))
    offset_sd = torch.where(anchored, 2.0, 300.0)[..., None]
    scale_sd = torch.where(anchored, 0.0, SCALE_SD)[..., None]
    covariance = torch.diag_embed(error**2) + offset_sd**2 + scale_sd**2 * z[..., None] * z[:, None]
    factor = torch.linalg.cholesky(covariance.double())
    whitened = torch.linalg.solve_triangular(factor, residual.double()[..., None], upper=False)
    freedom = 8
    fit = (freedom + _SLICES) / 2 * torch.log1p(whitened.square().sum((1, 2)) / freedom)
    loss: Tensor = (fit + factor.diagonal(dim1=1, dim2=2).log().sum(1)).mean().float() / _SLICES
    return loss


def losses(
    network: BodyNet, subjects: Sequence[Subject], rng: np.random.Generator
) -> Iterator[Tensor]:
    brush = Brush(rng, OUTLINE_SHAPE)
    odds = np.array(
        [np.sqrt(len(one.z_mm)) * (1 + np.isfinite(one.positions_mm[0])) for one in subjects]
    )
    while True:
        batch = [subjects[at] for at in rng.choice(len(subjects), _SCANS, p=odds / odds.sum())]
        maps, chosen, gain = zip(*(_views(one, brush) for one in batch), strict=True)
        outputs = network(torch.from_numpy(one_hot(np.concatenate(maps))))
        position, error, male, mass, mass_error = outputs.view(_SCANS, _SLICES, -1).unbind(2)

        pairs = list(zip(batch, chosen, strict=True))
        z = torch.tensor(np.array([one.z_mm[at] for one, at in pairs])).float()
        known = torch.tensor(np.array([one.positions_mm[at] for one, at in pairs])).float()
        sex = torch.tensor([[float(one.male)] for one in batch]).expand_as(male)
        true_mass = torch.tensor(np.log([one.trunk_kg for one in batch]) + np.log(gain))[:, None]
        mass_loss = (mass - true_mass.nan_to_num()).abs() / mass_error + mass_error.log() + 3
        yield (
            _position_loss(position, error, z, known)
            + 1.5 * functional.binary_cross_entropy_with_logits(male, sex)
            + 0.7 * (mass_loss * true_mass.isfinite()).mean()
        )
