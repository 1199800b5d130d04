"""A CT image with its tissues and levels, drawn to scale."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dicom_sr.errors import ResultError
from dicom_sr.tissues import TISSUE_RGB

SOFT_TISSUE_WINDOW_HU = (-160.0, 240.0)
BONE_WINDOW_HU = (-250.0, 750.0)

_OVERLAY_OPACITY = 0.65


@dataclass(frozen=True)
class Panel:
    """An image as it should be shown: anterior or head up, the patient's left on the right.

    `spacing_mm` is between rows, then columns. `labels` holds `Tissue` numbers on the same grid,
    and `levels` the row of each vertebra.
    """

    hu: NDArray[np.float32]
    spacing_mm: tuple[float, float]
    labels: NDArray[np.uint8] | None = None
    levels: Mapping[str, float] = field(default_factory=dict)


def draw_panel(
    panel: Panel, box: tuple[int, int], window_hu: tuple[float, float] = SOFT_TISSUE_WINDOW_HU
) -> Image.Image:
    """The panel as large as fits in `box` (width, height), with square pixels."""
    if panel.labels is not None and panel.labels.shape != panel.hu.shape:
        raise ResultError("A panel's labels are not on the grid of its image")
    height_mm, width_mm = np.multiply(panel.hu.shape, panel.spacing_mm)
    scale = min(box[0] / width_mm, box[1] / height_mm)
    size = (max(1, round(width_mm * scale)), max(1, round(height_mm * scale)))
    low, high = window_hu
    grey = (np.nan_to_num(panel.hu, nan=low).clip(low, high) - low) * (255 / (high - low))
    image = Image.fromarray(grey.astype(np.uint8)).convert("RGB")
    if panel.labels is not None:
        palette = np.zeros((256, 4), np.uint8)
        for tissue, rgb in TISSUE_RGB.items():
            palette[tissue] = (*rgb, round(255 * _OVERLAY_OPACITY))
        overlay = Image.fromarray(panel.labels.astype(np.uint8))
        overlay.putpalette(palette.tobytes(), "RGBA")
        overlay = overlay.convert("RGBA")
        image.paste(overlay, mask=overlay)
    return image.resize(size, Image.Resampling.BICUBIC)
