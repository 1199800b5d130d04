"""Train the tissue network."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.regions import Region
from models.training.networks import UNet
from models.training.saros import IGNORE
from models.training.tissue_samples import Sample

_BATCH = 6
# Muscle and the cavity's edge decide the measurements; the canal is small but anchors the spine.
_CLASS_WEIGHTS = torch.tensor([0.5, 1.2, 2.0, 1.0, 0.7, 1.5, 1.0, 3.0, 1.0])


def losses(network: UNet, draw: Callable[[], Sample]) -> Iterator[Tensor]:
    while True:
        samples = [draw() for _ in range(_BATCH)]
        hu = torch.from_numpy(np.stack([sample.hu for sample in samples]))
        regions = torch.from_numpy(np.stack([sample.regions for sample in samples])).long()
        arms = torch.from_numpy(np.stack([sample.arms for sample in samples]))
        logits = network(hu[:, None])
        region_loss = functional.cross_entropy(
            logits[:, : Region.ARM], regions, _CLASS_WEIGHTS, ignore_index=IGNORE
        )
        arm_loss = functional.binary_cross_entropy_with_logits(
            logits[:, Region.ARM], (arms == 1).float(), ((arms != IGNORE) & (regions > 0)).float()
        )
        yield region_loss + arm_loss
