"""Tissue labels for a run of slices, on the scan's own grid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from models.builtin.tissue import TissueModel
from models.composition import Amounts, areas
from models.grid import to_grid
from models.hazards import Hazards, find_hazards
from models.regions import Labels
from models.scan import Scan

# The HU ranges sit about 70 HU from the middle of muscle and of fat. Above this much noise,
# pixels of one start to cross into the range of the other.
NOISY_HU = 28.0


@dataclass(frozen=True)
class Labelled:
    index: int
    labels: Labels
    areas: Amounts
    hazards: Hazards


def label_slices(
    scan: Scan, model: TissueModel, indices: Sequence[int], noise_hu: float
) -> Iterator[Labelled]:
    """A noisy scan is smoothed before the HU ranges apply. Densities use the pixels as they are."""
    sigma_mm = 0.0 if noise_hu <= NOISY_HU else min(0.75 * np.sqrt(noise_hu / NOISY_HU), 1.5)
    sigma_y, sigma_x = (sigma_mm / mm for mm in scan.spacing_mm)
    scan.prefetch(indices)
    for index in indices:
        hu = scan.slice(index)
        found = model.segment(to_grid(hu, scan.spacing_mm))
        smooth = cv2.GaussianBlur(hu, (0, 0), sigma_x, sigmaY=sigma_y) if sigma_mm else hu
        labels = found.tissues(np.asarray(smooth, np.float32))
        hazards = find_hazards(found.regions, hu, scan.measured(index), scan.spacing_mm)
        yield Labelled(index, labels, areas(labels, hu, scan.spacing_mm), hazards)
