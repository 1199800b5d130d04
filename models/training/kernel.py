"""Train the kernel network on real slices, whose headers name their kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from models.builtin.kernel import (
    FEATURES,
    PIXELS_MM,
    features,
    sampled_slices,
    scan_features,
    unsuitable,
)
from models.regions import Image
from models.training.corpus import Series

_STEPS = 400
_LEVEL = -2


@dataclass(frozen=True)
class Example:
    """One series: its features as the pipeline sees them, and more from refiltered slices."""

    series: Series
    plain: Image
    refiltered: Image

    @property
    def sharp(self) -> bool:
        return self.series.kernel_class == "sharp"


def _coarser(hu: Image, factor: float, aliased: bool) -> Image:
    """The slice in larger pixels. Scanners cut off what these cannot hold, or let it alias."""
    rows, columns = (round(size / factor / 2) * 2 for size in hu.shape)
    if aliased:
        return np.asarray(
            cv2.resize(hu, (columns, rows), interpolation=cv2.INTER_CUBIC), np.float32
        )
    spectrum = np.fft.rfft2(hu, norm="forward")
    kept = np.r_[spectrum[: rows // 2], spectrum[-rows // 2 :]][:, : columns // 2 + 1]
    return np.fft.irfft2(kept, (rows, columns), norm="forward").astype(np.float32)


def _variants(hu: Image, spacing_mm: float, rng: np.random.Generator) -> Iterator[Image | None]:
    for aliased in (False, True):
        wanted_mm = rng.uniform(spacing_mm, max(spacing_mm, min(1.0, PIXELS_MM[1])))
        coarse = _coarser(hu, wanted_mm / spacing_mm, aliased)
        yield features(coarse, spacing_mm * len(hu) / len(coarse))


def examples(corpus: Sequence[Series]) -> Iterator[Example]:
    rng = np.random.default_rng(0)
    for series in corpus:
        if series.kernel_class is None or unsuitable(scan := series.open()):
            continue
        if len(plain := scan_features(scan)):
            slices = sampled_slices(scan, 2) * (3 if series.kernel_class == "sharp" else 1)
            more = [row for hu in slices for row in _variants(hu, scan.spacing_mm[0], rng)]
            rows = np.array([row for row in more if row is not None]).reshape(-1, FEATURES)
            yield Example(series, plain, rows.astype(np.float32))


def train(data: Sequence[Example]) -> nn.Module:
    """Logistic regression in which each class, and each series within it, counts equally."""
    rows = [np.r_[one.plain, one.refiltered] for one in data]
    sizes = np.array([len(part) for part in rows])
    sharp = np.array([one.sharp for one in data])
    share = np.where(sharp, 0.5 / sharp.sum(), 0.5 / (~sharp).sum()) / sizes
    inputs = torch.from_numpy(np.concatenate(rows))
    # Dose moves the noise's level as much as the kernel does, so the fit may not lean on it.
    inputs[:, _LEVEL] += 0.3 * torch.randn(len(inputs), generator=torch.Generator().manual_seed(0))
    targets, weights = (torch.tensor(np.repeat(v, sizes)).float() for v in (sharp, share))

    network = nn.Linear(FEATURES, 1)
    nn.init.zeros_(network.weight)
    nn.init.zeros_(network.bias)
    optimizer = torch.optim.LBFGS(
        network.parameters(), max_iter=_STEPS, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        logits = network(inputs)[:, 0]
        total = functional.binary_cross_entropy_with_logits(
            logits, targets, weights, reduction="sum"
        )
        total = total + 2e-4 * network.weight.square().sum()
        total.backward()  # type: ignore[no-untyped-call]
        return total

    optimizer.step(loss)  # type: ignore[no-untyped-call]
    return network
