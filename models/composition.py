"""The second paper's measures, from tissue labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from models.regions import Image, Labels, TissueLabel, Values

_COUNT = len(TissueLabel) + 1


@dataclass(frozen=True)
class Amounts:
    """Areas in cm2 or volumes in cm3, indexed by label, and the same weighted by HU."""

    size: Values
    hu_sum: Values

    def __getitem__(self, tissue: TissueLabel) -> float:
        return float(self.size[tissue])

    def density_hu(self, tissue: TissueLabel) -> float | None:
        return float(self.hu_sum[tissue] / self.size[tissue]) if self.size[tissue] else None

    def with_muscular_fat_in(self, tissue: TissueLabel) -> "Amounts":
        """Count muscular fat in another tissue as well. Its own amount is still reported."""
        host = np.arange(_COUNT) == tissue
        fat = TissueLabel.MUSCULAR_FAT
        return Amounts(self.size + host * self.size[fat], self.hu_sum + host * self.hu_sum[fat])


def areas(labels: Labels, hu: Image, spacing_mm: tuple[float, float]) -> Amounts:
    size, hu_sum = np.zeros((2, _COUNT))
    for tissue in TissueLabel:
        mask = (labels == np.uint8(tissue)).view(np.uint8)
        size[tissue] = cv2.countNonZero(mask) * spacing_mm[0] * spacing_mm[1] / 100
        hu_sum[tissue] = cv2.mean(hu, mask)[0] * size[tissue]
    return Amounts(size, hu_sum)


def volumes(slices: Sequence[Amounts], z_mm: Values) -> Amounts:
    """Add up consecutive slices. Each reaches halfway to its neighbours, whatever its thickness."""
    depth_cm = np.gradient(z_mm) / 10
    return Amounts(
        depth_cm @ np.array([one.size for one in slices]),
        depth_cm @ np.array([one.hu_sum for one in slices]),
    )
