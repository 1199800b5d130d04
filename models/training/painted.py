"""A whole SAROS case as a synthetic CT, so that the real pipeline can be measured on it."""

import zlib

import numpy as np

from models.grid import PIXEL_MM
from models.scan import ArrayScan
from models.training.brush import Brush
from models.training.paint import paint
from models.training.saros import IGNORE, Case
from models.training.scanner import degrade, surroundings
from models.training.tissue_samples import leanness

_MARGIN_PIXELS = 16


def painted_scan(case: Case) -> ArrayScan:
    """The labelled slices, about 25 mm apart. One case is always painted in the same way."""
    codes = np.pad(case.codes, ((0, 0), (_MARGIN_PIXELS,) * 2, (_MARGIN_PIXELS,) * 2))
    codes[codes == IGNORE] = 0
    brush = Brush(np.random.default_rng(zlib.crc32(case.id.encode())), codes.shape[1:])
    slices = [
        np.where(one > 0, paint(one, brush, leanness(one)), surroundings(one > 0, brush))
        for one in codes
    ]
    hu = np.array([degrade(one, brush, 0.9) for one in slices]).round().astype(np.int16)
    return ArrayScan(hu, case.z_mm, (PIXEL_MM, PIXEL_MM))
