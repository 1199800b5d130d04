"""Body regions, and the rule that turns regions and HU into tissues."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.float32]
Labels = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Values = NDArray[np.float64]

AIR_HU = -1000.0
MUSCLE_HU = (-29, 150)
FAT_HU = (-190, -30)


class Region(IntEnum):
    """What the tissue network labels. Skin is subcutaneous; muscle includes the fat within it."""

    BACKGROUND = 0
    SUBCUTANEOUS = 1
    MUSCLE = 2
    ABDOMEN = 3
    LUNG = 4
    BONE = 5
    MEDIASTINUM = 6
    CANAL = 7
    BRAIN = 8
    ARM = 9


class TissueLabel(IntEnum):
    """The second paper's labels."""

    MUSCLE = 1
    SAT = 2
    VAT = 3
    MUSCULAR_FAT = 4


def _by_region(labels: dict[Region, TissueLabel]) -> Labels:
    return np.array([labels.get(region, 0) for region in Region], np.uint8)


_IF_FAT = _by_region(
    {
        Region.SUBCUTANEOUS: TissueLabel.SAT,
        Region.ABDOMEN: TissueLabel.VAT,
        Region.MUSCLE: TissueLabel.MUSCULAR_FAT,
    }
)


def tissues(regions: Labels, hu: Image) -> Labels:
    """Label each pixel whose region and HU both fit a tissue. Arms get no label."""
    hu = np.rint(hu)
    labels = _IF_FAT[regions] * ((hu >= FAT_HU[0]) & (hu <= FAT_HU[1]))
    labels[(regions == Region.MUSCLE) & (hu >= MUSCLE_HU[0]) & (hu <= MUSCLE_HU[1])] = (
        TissueLabel.MUSCLE
    )
    return labels
