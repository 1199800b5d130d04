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


_TISSUES = {
    TissueLabel.MUSCLE: (Region.MUSCLE, MUSCLE_HU),
    TissueLabel.SAT: (Region.SUBCUTANEOUS, FAT_HU),
    TissueLabel.VAT: (Region.ABDOMEN, FAT_HU),
    TissueLabel.MUSCULAR_FAT: (Region.MUSCLE, FAT_HU),
}


def tissues(regions: Labels, hu: Image) -> Labels:
    """Label each pixel whose region and HU, rounded, both fit a tissue. Arms get no label."""
    fits = {ends: (hu >= ends[0] - 0.5) & (hu < ends[1] + 0.5) for ends in (MUSCLE_HU, FAT_HU)}
    labels = np.zeros_like(regions)
    for label, (region, ends) in _TISSUES.items():
        labels += ((regions == np.uint8(region)) & fits[ends]).view(np.uint8) * np.uint8(label)
    return labels
