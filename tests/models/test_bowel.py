"""Stool is told from the fat around it."""

import cv2
import numpy as np
import pytest

from models.builtin.bowel import stool
from models.regions import FAT_HU, Region

RADIUS = np.hypot(*(np.indices((120, 120)) - 60))
REGIONS = np.where(RADIUS < 45, Region.ABDOMEN, Region.SUBCUTANEOUS).astype(np.uint8)


def belly(lumen_hu, wall_hu=30.0, noise_hu=8.0):
    hu = np.select([RADIUS < 14, RADIUS < 16], [lumen_hu, wall_hu], -100.0)
    return (hu + np.random.default_rng(0).normal(0, noise_hu, hu.shape)).astype(np.float32)


def test_mottled_contents_are_stool_and_the_fat_beyond_the_wall_is_not():
    mottle = cv2.GaussianBlur(np.random.default_rng(1).normal(size=RADIUS.shape), (0, 0), 0.9)
    hu = belly(-100 + 70 * mottle / mottle.std())
    found = stool(REGIONS, hu)
    like_fat = (RADIUS < 14) & (hu > FAT_HU[0]) & (hu < FAT_HU[1])
    assert found[like_fat].mean() > 0.8
    assert not found[RADIUS >= 16].any()


@pytest.mark.parametrize("noise_hu", [8, 25, 60])
def test_neither_a_pocket_of_gas_nor_noise_takes_any_fat(noise_hu):
    assert not stool(REGIONS, belly(-1000.0, wall_hu=-120.0, noise_hu=noise_hu)).any()


def test_without_subcutaneous_fat_to_show_the_noise_nothing_is_taken():
    assert not stool(np.full_like(REGIONS, Region.ABDOMEN), belly(-200.0)).any()
