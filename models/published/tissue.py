"""Run an imported muscle and fat model, on just the slices that are asked for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from models.published.description import Intensity, TissueDescription
from models.published.engine import Fold
from models.published.sliding_window import class_scores
from models.published.voxels import normalise
from models.regions import Image, Labels, TissueLabel
from models.scan import Scan

_Pixel = TypeVar("_Pixel", np.float32, np.uint8)


def _settled(intensity: Intensity, scan: Scan) -> Intensity:
    """The whole scan's mean and deviation, for a model that standardises each scan."""
    if intensity.per_scan is None:
        return intensity
    clipped = Intensity(clip=intensity.clip)
    images = (normalise(scan.slice(index), clipped) for index in range(len(scan.z_mm)))
    moments = [(one.mean(dtype=float), np.square(one).mean(dtype=float)) for one in images]
    mean, square = np.mean(moments, axis=0)
    return Intensity(clip=intensity.clip, mean=mean, std=max(square - mean**2, 1e-16) ** 0.5)


def _cubic(image: Image, shape: Sequence[int]) -> Image:
    """A cubic spline that keeps the outer edges in place and does not overshoot."""
    from scipy import ndimage  # slow to import, and most studies never get here

    resized = ndimage.zoom(image, np.divide(shape, image.shape), mode="nearest", grid_mode=True)
    return np.asarray(np.clip(resized, image.min(), image.max()), np.float32)


@dataclass(frozen=True)
class Tissue:
    description: TissueDescription
    folds: Sequence[Fold]

    @property
    def unlabelled(self) -> frozenset[TissueLabel]:
        """The tissues for which the model has no class."""
        return frozenset(
            one for one in TissueLabel if one.name.lower() not in self.description.labels
        )

    def segment(self, scan: Scan, indices: Iterable[int]) -> Iterator[Labels]:
        """Tissue labels on the scan's own grid."""
        model = self.description
        intensity = _settled(model.intensity, scan)
        table = np.array([TissueLabel[one.upper()] if one else 0 for one in model.labels], np.uint8)
        for index in indices:
            image = self._turned(normalise(scan.slice(index), intensity))
            spacing_mm = scan.spacing_mm[::-1] if model.transpose else scan.spacing_mm
            yield np.ascontiguousarray(self._turned(table[self._classes(image, spacing_mm)]))

    def _turned(self, image: NDArray[_Pixel]) -> NDArray[_Pixel]:
        """To the network's orientation, or back from it."""
        image = image[::-1, ::-1] if self.description.orientation == "RAS" else image
        return image.T if self.description.transpose else image

    def _classes(self, image: Image, spacing_mm: Sequence[float]) -> NDArray[np.intp]:
        model = self.description
        shape = list(model.patch)
        if model.spacing_mm:
            zoom = np.divide(spacing_mm, model.spacing_mm)
            shape = [max(round(size), 1) for size in zoom * image.shape]
        scores = class_scores(_cubic(image, shape), self.folds, model, len(model.labels))
        return np.asarray(np.argmax([cv2.resize(one, image.shape[::-1]) for one in scores], axis=0))
