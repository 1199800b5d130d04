"""Soft or sharp kernel, from the spectrum of the noise and of the edges at native resolution."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models.estimates import UNSURE, Estimate
from models.regions import Image
from models.runtime import Network
from models.scan import Scan
from models.threads import side_by_side

_PATCH = 32
_WINDOW = np.outer(*[np.hanning(_PATCH + 2)[1:-1]] * 2).astype(np.float32)
# Rings in cycles per millimetre, so that one kernel looks alike at every field of view.
_RINGS = np.array([0.08, 0.16, 0.24, 0.32, 0.40, 0.48, 0.56, 0.64])
FEATURES = 2 * len(_RINGS)
# Coarser pixels cannot hold the frequencies at which kernels differ.
PIXELS_MM = (0.4, 1.1)
_SLICES = 5
_ANSWERS_FROM, _FLAGS_FROM = 0.7, 0.9


def _spectra(hu: Image, spacing_mm: float) -> Image | None:
    """Log power by ring in the flattest patches and in those with the strongest edges."""
    smooth = cv2.blur(hu, (5, 5))
    step = np.s_[:: _PATCH // 2, :: _PATCH // 2]
    around = sliding_window_view(smooth, (_PATCH, _PATCH))[step][..., ::2, ::2]
    patches = sliding_window_view(hu, (_PATCH, _PATCH))[step]
    low, high, spread = around.min((2, 3)), around.max((2, 3)), around.std((2, 3))
    # Air is often clipped or padded, so both kinds of patch lie in tissue.
    solid = (low > -400) & (high < 1500)
    if solid.sum() < 24:
        return None
    patches = patches[solid][np.argsort(spread[solid], kind="stable")]
    count = min(len(patches) // 3, 40)

    frequencies = np.fft.fftfreq(_PATCH, spacing_mm), np.fft.rfftfreq(_PATCH, spacing_mm)
    ring = np.digitize(np.hypot(frequencies[0][:, None], frequencies[1]), _RINGS).ravel()
    members = ring == np.arange(1, len(_RINGS))[:, None]
    weights = (members / members.sum(axis=1, keepdims=True)).T
    result = []
    for chosen in (patches[:count], patches[-count:]):
        power = np.abs(np.fft.rfft2((chosen - chosen.mean((1, 2), keepdims=True)) * _WINDOW)) ** 2
        power *= spacing_mm**2 / np.square(_WINDOW).sum()
        result.append(np.log(power.reshape(count, -1) @ weights + 1e-3).mean(axis=0))
    return np.array(result, np.float32)


def features(hu: Image, spacing_mm: float) -> Image | None:
    """The shapes of both spectra, the noise's level and the pixel size, given enough tissue."""
    spectra = _spectra(hu, spacing_mm)
    if spectra is None:
        return None
    shapes = spectra - spectra.mean(axis=1, keepdims=True)
    return np.array([*shapes.ravel(), spectra[0].mean() / 4 - 1, 4 * spacing_mm - 3], np.float32)


def sampled_slices(scan: Scan, count: int = _SLICES) -> list[Image]:
    wanted = (np.arange(count) + 0.5) * len(scan.z_mm) / count
    return list(side_by_side(scan.native, sorted(set(wanted.astype(int).tolist()))))


def unsuitable(scan: Scan) -> str | None:
    row_mm, column_mm = scan.spacing_mm
    if abs(row_mm / column_mm - 1) > 0.02:
        return "The pixels are not square, so the image was resampled"
    if not PIXELS_MM[0] <= row_mm <= PIXELS_MM[1]:
        return f"The kernel is only estimated for pixels of {PIXELS_MM[0]} to {PIXELS_MM[1]} mm"
    return None


def decide(sharp_logit: float) -> Estimate:
    confidence = float(1 / (1 + np.exp(-abs(sharp_logit))))
    if confidence < _ANSWERS_FROM:
        return Estimate(doubt="The image lies between soft and sharp")
    doubt = None if confidence >= _FLAGS_FROM else UNSURE
    return Estimate("sharp" if sharp_logit > 0 else "soft", confidence=confidence, doubt=doubt)


def scan_features(scan: Scan) -> Image:
    """One row for each sampled slice that has enough tissue."""
    rows = side_by_side(lambda hu: features(hu, scan.spacing_mm[0]), sampled_slices(scan))
    return np.array([row for row in rows if row is not None], np.float32)


def estimate_kernel(scan: Scan, network: Network) -> Estimate:
    if reason := unsuitable(scan):
        return Estimate(doubt=reason)
    rows = scan_features(scan)
    if not len(rows):
        return Estimate(doubt="Too little solid tissue to judge the kernel")
    return decide(float(np.median(network(rows))))
