"""Stool, whose mix of gas and soft tissue falls in the HU range of fat."""

import cv2
import numpy as np

from models.grid import PIXEL_MM
from models.regions import FAT_HU, Image, Labels, Mask, Region

_MIDDLE_FAT_HU = -100.0
# How far from that plain fat reaches and a bubble starts: in HU, and in units of the noise.
_PLAIN, _BUBBLE = (40.0, 3.0), (70.0, 7.0)
_POCKET_HU = -600.0
_REACH_MM = 7.5
_SIDEWAYS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_AROUND = np.ones((3, 3), np.uint8)


def _noise_hu(regions: Labels, hu: Image) -> float:
    """From the differences between neighbouring rows of the subcutaneous fat."""
    inner = cv2.erode((regions == np.uint8(Region.SUBCUTANEOUS)).view(np.uint8), _AROUND)
    steps = np.abs(np.diff(hu, axis=0))[inner[1:] > 0]
    # For normal noise, their median is 0.95 standard deviations.
    return float(np.median(steps)) / 0.95 if len(steps) else np.inf


def stool(regions: Labels, hu: Image) -> Mask:
    """What small bubbles in the cavity reach without crossing a bowel wall or plain fat.

    Both arguments are on the network's grid. A pocket of gas is no bubble, because the thin wall
    around it does not show. The noisier the slice, the less is taken for stool.
    """
    noise_hu = _noise_hu(regions, hu)
    plain_hu, bubble_hu = (max(least, times * noise_hu) for least, times in (_PLAIN, _BUBBLE))
    plain = (np.abs(hu - _MIDDLE_FAT_HU) < plain_hu).view(np.uint8)
    pockets = cv2.dilate((hu < _POCKET_HU).view(np.uint8), _AROUND, iterations=2)
    cavity = regions == np.uint8(Region.ABDOMEN)
    free = cavity & (cv2.morphologyEx(plain, cv2.MORPH_OPEN, _AROUND) == 0)
    passable = (free & (hu < FAT_HU[1])).view(np.uint8)
    reached = (free & (hu < _MIDDLE_FAT_HU - bubble_hu) & (pockets == 0)).view(np.uint8)
    for _ in range(round(_REACH_MM / PIXEL_MM)):
        reached = cv2.dilate(reached, _SIDEWAYS) & passable
    # Closing takes in the patches of stool that happen to be as plain as fat.
    whole = cv2.morphologyEx(reached, cv2.MORPH_CLOSE, _SIDEWAYS, iterations=2)
    rim = free & (cv2.dilate(reached, _SIDEWAYS) > 0)
    return np.asarray(rim | cavity & (whole > 0))
