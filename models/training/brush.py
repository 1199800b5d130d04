"""Random textures and shapes for painting synthetic CT, quick enough to use at every step."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from models.regions import Image, Mask

_BANK_PIXELS = 1024


@cache
def _bank(sigma: float) -> Image:
    field = np.random.default_rng(round(sigma * 100)).standard_normal((_BANK_PIXELS,) * 2)
    smooth = cv2.GaussianBlur(field.astype(np.float32), (0, 0), sigma) if sigma else field
    return np.asarray(smooth / smooth.std(), np.float32)


def depth(mask: Mask) -> Image:
    """Each pixel's distance to the nearest pixel outside the mask."""
    return np.asarray(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3), np.float32)


def blur(image: NDArray[Any], sigma: float) -> Image:
    return np.asarray(cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma), np.float32)


class Brush:
    """A source of random values, fields and shapes for one image size."""

    def __init__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> None:
        self.rng = rng
        self.shape = shape
        self.rows = np.arange(shape[0], dtype=np.float32)[:, None]
        self.columns = np.arange(shape[1], dtype=np.float32)[None]

    def between(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def field(self, sigma: float) -> Image:
        """Unit-variance noise whose features are about `sigma` pixels in radius."""
        top, left = (int(self.rng.integers(_BANK_PIXELS - size)) for size in self.shape)
        return _bank(sigma)[top : top + self.shape[0], left : left + self.shape[1]]

    def blobs(self, sigma: float, above: float) -> Image:
        """Soft-edged patches, 0 to 1. A higher threshold makes them fewer and smaller."""
        return np.clip((self.field(sigma) - above) * sigma * 1.5, 0, 1)

    def streaks(self, sigma: float, width: float) -> Image:
        """Winding lines about `width` pixels across, 0 to 1."""
        return np.clip(1 - np.abs(self.field(sigma)) * (sigma * 1.4 / width), 0, 1)

    def points(self, mask: Mask, count: int) -> list[tuple[int, int]]:
        """Random (x, y) inside the mask."""
        inside = np.flatnonzero(mask)
        if not len(inside):
            return []
        return [divmod(int(at), self.shape[1])[::-1] for at in self.rng.choice(inside, count)]

    def ellipse(
        self, image: Image, at: tuple[int, int], radii: tuple[float, float], layers: list[float]
    ) -> None:
        """Draw an ellipse at a random angle: an outer value, then each further one inside it."""
        angle = self.between(0, 180)
        inset = 0.0
        for value in layers:
            axes = (2 * (radii[0] - inset), 2 * (radii[1] - inset))
            if min(axes) > 0:
                cv2.ellipse(image, (at, axes, angle), (value,), -1)
            inset += self.between(0.7, 2.2)


def mix(image: Image, value: float | NDArray[Any], amount: Image | Mask) -> Image:
    """Move the image towards `value` by `amount`, 0 to 1."""
    return np.asarray(image + (value - image) * amount, np.float32)
