"""One image, whether it is a whole file or a frame of a multi-frame file."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from service.imaging import tags
from service.imaging.codecs import Stored
from service.imaging.errors import ImagingError
from service.imaging.files import Instance
from service.imaging.pixels import PixelData, decode

Vector = NDArray[np.float64]

# Across 500 mm, this much of a direction cosine is half a millimetre.
COSINE_TOLERANCE = 1e-3
_FARTHEST_MM = 1e6


@dataclass(frozen=True, order=True, slots=True)
class Layout:
    """All of a frame's geometry but its position. Spacing is between rows, then columns."""

    shape: tuple[int, int]
    spacing_mm: tuple[float, ...]
    orientation: tuple[float, ...]

    @property
    def down_mm(self) -> Vector:
        """The step from one row to the next."""
        return _unit(self.orientation[3:]) * self.spacing_mm[0]

    @property
    def across_mm(self) -> Vector:
        """The step from one column to the next."""
        return _unit(self.orientation[:3]) * self.spacing_mm[1]

    @property
    def normal(self) -> Vector:
        """Points left, back or to the head, whichever is nearest."""
        normal = _unit(np.cross(self.orientation[:3], self.orientation[3:]))
        return normal if normal[np.abs(normal).argmax()] > 0 else -normal

    @property
    def tilt_deg(self) -> float:
        """The angle to the axial plane."""
        return math.degrees(math.acos(min(1.0, abs(self.normal[2]))))

    def matches(self, other: "Layout") -> bool:
        """Whether the two differ by no more than rounding."""
        return (
            self.shape == other.shape
            and math.dist(self.spacing_mm, other.spacing_mm) <= 1e-3 * self.spacing_mm[0]
            and math.dist(self.orientation, other.orientation) <= COSINE_TOLERANCE
        )


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class Frame:
    """`frame_number` counts from 1, and is None for a single-frame file.

    `attributes` is the header as it applies to this frame, with functional groups unpacked.
    """

    instance: Instance
    frame_number: int | None
    attributes: Dataset = field(repr=False)
    pixels: PixelData = field(repr=False)
    layout: Layout
    origin_mm: tuple[float, ...]

    @property
    def dataset(self) -> Dataset:
        return self.instance.dataset

    @property
    def sop_uid(self) -> str:
        return self.instance.sop_uid

    def stored(self) -> Stored:
        """Decode the stored values."""
        return decode(self.pixels, (self.frame_number or 1) - 1)

    def rescaled(self, stored: Stored) -> NDArray[np.float32]:
        slope, intercept = rescale(self.attributes)
        values = stored.astype(np.float32)
        values *= slope
        values += intercept
        return values


def rescale(attributes: Dataset) -> tuple[float, float]:
    """Slope and intercept."""
    return (
        tags.number(attributes, "RescaleSlope") or 1.0,
        tags.number(attributes, "RescaleIntercept") or 0.0,
    )


def image_type(attributes: Dataset) -> tuple[str, ...]:
    values = tags.texts(attributes, "FrameType") or tags.texts(attributes, "ImageType")
    return tuple([value.upper() for value in values])


def frame_attributes(instance: Instance) -> list[tuple[int | None, Dataset]]:
    """The number and attributes of each frame."""
    dataset = instance.dataset
    per_frame = tags.items(dataset, "PerFrameFunctionalGroupsSequence")
    if not per_frame and instance.frame_count == 1:
        return [(None, dataset)]
    if len(per_frame) != instance.frame_count:
        raise ImagingError("The multi-frame image does not give each frame's position")
    shared: dict[Any, Any] = dict(dataset.items())
    for groups in tags.items(dataset, "SharedFunctionalGroupsSequence"):
        shared |= _unpacked(groups)
    return [
        (number, Dataset(shared | _unpacked(groups))) for number, groups in enumerate(per_frame, 1)
    ]


def _unpacked(groups: Dataset) -> dict[Any, Any]:
    elements: dict[Any, Any] = {}
    for tag in list(groups.keys()):
        if not tag.is_private:
            for item in tags.items(groups, tag)[:1]:
                elements.update(item.items())
    return elements


def make_frame(
    instance: Instance, pixels: PixelData, number: int | None, attributes: Dataset
) -> Frame:
    """Place a frame in the patient, or raise `ImagingError`."""
    origin = tags.numbers(attributes, "ImagePositionPatient")
    if len(origin) != 3 or max(map(abs, origin)) > _FARTHEST_MM:
        raise ImagingError("The image has no position in the patient")
    layout = _layout(
        (pixels.encoding.rows, pixels.encoding.columns),
        tags.numbers(attributes, "PixelSpacing"),
        tags.numbers(attributes, "ImageOrientationPatient"),
    )
    return Frame(
        instance=instance,
        frame_number=number,
        attributes=attributes,
        pixels=pixels,
        layout=layout,
        origin_mm=origin,
    )


@lru_cache(maxsize=64)
def _layout(
    shape: tuple[int, int], spacing_mm: tuple[float, ...], orientation: tuple[float, ...]
) -> Layout:
    if len(spacing_mm) != 2 or not all(0.01 <= step <= 50 for step in spacing_mm):
        raise ImagingError("The image has no usable pixel spacing")
    axes = np.reshape(orientation, (2, 3)) if len(orientation) == 6 else np.zeros((2, 3))
    if np.abs(axes).max() > 2 or np.abs(axes @ axes.T - np.eye(2)).max() > 0.02:
        raise ImagingError("The image has no usable orientation")
    return Layout(shape, spacing_mm, orientation)


def _unit(vector: tuple[float, ...] | NDArray[Any]) -> Vector:
    return np.asarray(vector, np.float64) / math.hypot(*vector)
