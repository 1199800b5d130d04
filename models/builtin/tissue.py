"""The tissue network: one CT slice to body regions."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from models.builtin.bowel import stool
from models.regions import AIR_HU, Image, Labels, Mask, Region
from models.runtime import Network

_MULTIPLE = 32
_MARGIN_PIXELS = 8
_MEASURED = (Region.SUBCUTANEOUS, Region.MUSCLE, Region.ABDOMEN)


@dataclass(frozen=True)
class Segmented:
    """One slice on the network's grid.

    `margins` holds, for each region that has a tissue, how far its logit leads all other regions'.
    Unlike labels it can be interpolated, so the edges stay smooth on the scan's finer grid. No
    region leads in arms or stool.
    """

    regions: Labels
    margins: Image

    def measured_regions(self, shape: tuple[int, ...]) -> Labels:
        """The regions that have a tissue, on the grid of the slice that was segmented."""
        planes = np.array([cv2.resize(one, shape[::-1]) for one in self.margins])
        regions, lead = _strongest(planes)
        return np.asarray((regions + np.uint8(Region.SUBCUTANEOUS)) * (lead > 0), np.uint8)


def _strongest(scores: Image) -> tuple[Labels, Image]:
    """argmax and max over the first axis, several times quicker than numpy's strided argmax."""
    best = scores.max(axis=0)
    index = np.zeros(best.shape, np.uint8)
    for number in range(1, len(scores)):
        np.maximum(index, (scores[number] == best) * np.uint8(number), out=index)
    return index, best


def _body_box(hu: Image) -> tuple[slice, slice]:
    solid = cv2.morphologyEx((hu > -400).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    x, y, width, height = cv2.boundingRect(solid)
    return np.s_[
        max(y - _MARGIN_PIXELS, 0) : y + height + _MARGIN_PIXELS,
        max(x - _MARGIN_PIXELS, 0) : x + width + _MARGIN_PIXELS,
    ]


def _strays(regions: Labels) -> Mask:
    """Islands apart from the body, such as a pad or a hand, that hold neither cavity nor bone."""
    count, islands = cv2.connectedComponents((regions > 0).view(np.uint8), connectivity=4)
    cavity = (regions == Region.ABDOMEN) | (regions == Region.LUNG)
    cavities = np.bincount(islands[cavity], minlength=count)
    if cavities.max() > 1000:
        keep = cavities > 0.1 * cavities.max()
    else:
        keep = np.bincount(islands[regions == Region.BONE], minlength=count) > 20
    keep[0] = True
    return np.zeros(regions.shape, bool) if keep.all() else np.asarray(~keep.take(islands))


class TissueModel:
    def __init__(self, weights: Path) -> None:
        self._network = Network(weights, side_by_side=True)

    def logits(self, hu: Image) -> Image:
        """One score per region, and the log-odds of an arm, for a slice on the network's grid."""
        rows, columns = hu.shape
        extra = [(-size % _MULTIPLE) for size in hu.shape]
        top, left = extra[0] // 2, extra[1] // 2
        padding = ((top, extra[0] - top), (left, extra[1] - left))
        padded = np.pad(hu, padding, constant_values=AIR_HU)
        return self._network(padded[None, None])[0, :, top : top + rows, left : left + columns]

    def segment(self, hu: Image) -> Segmented:
        """Segment a slice that is on the network's grid."""
        box = _body_box(hu)
        logits = self.logits(hu[box])
        inner, _ = _strongest(logits[: Region.ARM])
        inner[(logits[Region.ARM] > 0) & (inner > 0)] = Region.ARM
        strays = _strays(inner)
        inner[strays & (inner != Region.ARM)] = Region.BACKGROUND

        rest = np.maximum(logits[0], logits[_MEASURED[-1] + 1 : Region.ARM].max(axis=0))
        lead = logits[_MEASURED[0] : _MEASURED[-1] + 1] - rest
        np.copyto(lead, -10, where=strays | (inner == Region.ARM) | stool(inner, hu[box]))
        regions = np.zeros(hu.shape, np.uint8)
        margins = np.full((len(_MEASURED), *hu.shape), -10, np.float32)
        regions[box], margins[:, *box] = inner, lead
        return Segmented(regions, margins)
