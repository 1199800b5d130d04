"""The first paper's noise score, from our own tissue masks.

In 10 mm cubes of muscle, subcutaneous fat and visceral fat, a linear trend is removed and the noise
is 1.4826 times the median absolute deviation of what is left. The score is the median over the
tissues of each one's 75th percentile.
"""

from collections import defaultdict
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from models.builtin.survey import Survey
from models.regions import Image, Labels, Mask, TissueLabel, Values, tissues
from models.scan import Scan
from models.threads import side_by_side

_CUBE_MM = 10.0
_SLABS = 5
_MOST_SLICES = 4
_CUBES_PER_SLAB = 40
_LEAST_CUBES = 10
# Kept between a cube and the tissue's edge, where partial volume would pass for noise.
_MARGIN_MM = 2.0


def _residual_noise(cubes: Image) -> Values:
    axes = np.indices(cubes.shape[1:]).reshape(3, -1)
    trend = np.column_stack([np.ones(axes.shape[1]), *axes[np.ptp(axes, axis=1) > 0]])
    basis = np.linalg.qr(trend)[0]
    values = cubes.reshape(len(cubes), -1)
    residuals = values - values @ basis @ basis.T
    deviations = np.abs(residuals - np.median(residuals, axis=1, keepdims=True))
    return np.asarray(1.4826 * np.median(deviations, axis=1))


def _slab_noise(scan: Scan, index: int, regions: Labels) -> Iterator[tuple[TissueLabel, Values]]:
    above_mm = scan.z_mm[index : index + _MOST_SLICES] - scan.z_mm[index]
    slab = np.array(
        [scan.native(index + at) for at in np.flatnonzero(above_mm < _CUBE_MM).tolist()]
    )
    rows, columns = (max(round(_CUBE_MM / mm), 3) for mm in scan.spacing_mm)
    # Noise must not decide where noise is measured, so the masks come from a smoothed image.
    smooth = cv2.blur(slab.mean(axis=0), (rows // 2 | 1,) * 2)
    full = cv2.resize(regions, smooth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    labels = tissues(np.asarray(full, np.uint8), np.asarray(smooth, np.float32))
    margins = [2 * max(round(_MARGIN_MM / mm), 1) for mm in scan.spacing_mm]
    kernel = np.ones(np.add((rows, columns), margins), np.uint8)
    for tissue in (TissueLabel.MUSCLE, TissueLabel.SAT, TissueLabel.VAT):
        room = cv2.erode((labels == tissue).view(np.uint8), kernel, borderValue=(0,))
        centres = np.argwhere(room[::3, ::3]) * 3 - (rows // 2, columns // 2)
        if len(centres):
            spread = centres[:: -(-len(centres) // _CUBES_PER_SLAB)]
            cubes = [slab[:, top : top + rows, left : left + columns] for top, left in spread]
            yield tissue, _residual_noise(np.array(cubes))


def noise_hu(scan: Scan, survey: Survey, slices: Mask) -> float | None:
    """The score, or None where fewer than two tissues have room for the cubes."""
    usable = np.flatnonzero(slices)
    found: defaultdict[TissueLabel, list[float]] = defaultdict(list)

    def middle_of(part: NDArray[np.intp]) -> list[tuple[TissueLabel, Values]]:
        at = part[len(part) // 2]
        return list(_slab_noise(scan, survey.indices[at], survey.regions[at]))

    for slab in side_by_side(middle_of, np.array_split(usable, min(_SLABS, len(usable)))):
        for tissue, values in slab:
            found[tissue].extend(values)
    scores = [np.percentile(values, 75) for values in found.values() if len(values) >= _LEAST_CUBES]
    return float(np.median(scores)) if len(scores) >= 2 else None
