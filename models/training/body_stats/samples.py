"""Cached volumes as the network's input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch.utils.data import Dataset

from models.published.description import Intensity
from models.published.voxels import centred, middle, normalise
from models.regions import Image
from models.training.body_stats.cohort import Example

_MOST_VOLUMES = 500
_VOXELS_PER_VOLUME = 20_000


def ct_intensity(examples: Sequence[Example]) -> Intensity:
    """The 2nd and 98th percentiles, then the mean and deviation, from a sample of the voxels."""
    random = np.random.default_rng(0)
    volumes = (np.load(one.volume) for one in examples[:: -(-len(examples) // _MOST_VOLUMES)])
    values = np.concatenate([random.choice(one.ravel(), _VOXELS_PER_VOLUME) for one in volumes])
    low, high = np.percentile(values, (2, 98)).tolist()
    values = values.clip(low, high)
    return Intensity(clip=(low, high), mean=float(values.mean()), std=float(values.std()) or 1)


@dataclass(frozen=True)
class Samples(Dataset[tuple[Image, int]]):
    """Each input with its index. With a `seed`, crops and flips are random; else as in analysis."""

    examples: Sequence[Example]
    intensity: Intensity
    shape: tuple[int, int, int]
    seed: tuple[int, ...] = ()

    def __getitem__(self, index: int) -> tuple[Image, int]:
        volume = np.load(self.examples[index].volume, mmap_mode="r")
        kept = np.minimum(volume.shape, self.shape)
        if self.seed:
            random = np.random.default_rng([*self.seed, index])
            starts = random.integers(volume.shape - kept, endpoint=True)
            part = volume[tuple(map(slice, starts, starts + kept))]
            part = np.flip(part, tuple(np.flatnonzero(random.random(3) < 0.5).tolist()))
        else:
            part = volume[middle(volume.shape, kept.tolist())]
        image = normalise(np.array(part, np.float32), self.intensity)
        return centred(image, self.shape)[None], index
