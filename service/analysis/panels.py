"""The two views in the summary: the L3 slice with its tissues, and the spine with its levels."""

import numpy as np

from dicom_sr import Panel
from models.builtin.levels import SPAN_MM
from models.builtin.spine import STEP_MM, canal_mm, resample_z
from models.scan import every
from service.analysis.findings import Best

# Either side of the spinal canal.
_FRONT_MM, _BACK_MM, _HALF_SLAB_MM = 130.0, 75.0, 3.0


def axial(best: Best) -> Panel | None:
    index = best.landmarks.indices.get("L3")
    if index is None:
        return None
    return Panel(best.volume.slice(index), best.volume.spacing_mm, best.measured.labels[index])


def sagittal(best: Best) -> Panel | None:
    """A cut that follows the spinal canal from side to side, so that a curved spine stays in it."""
    volume = best.volume
    low_mm, high_mm = best.anatomy.positions.z_at(np.array(SPAN_MM)) - (50, 0)
    indices = [at for at in every(volume.z_mm, STEP_MM) if low_mm <= volume.z_mm[at] <= high_mm]
    z_mm = volume.z_mm[indices]
    canal = canal_mm(best.anatomy, z_mm)
    if canal is None or not best.landmarks.z_mm:
        return None
    row_mm, column_mm = volume.spacing_mm
    depth_mm = np.median(canal[:, 1])
    rows = slice(
        max(round((depth_mm - _FRONT_MM) / row_mm), 0), round((depth_mm + _BACK_MM) / row_mm)
    )
    lines = []
    for index, x_mm in zip(indices, canal[:, 0], strict=True):
        left, right = (max(round((x_mm + side * _HALF_SLAB_MM) / column_mm), 0) for side in (-1, 1))
        lines.append(volume.slice(index)[rows, left : right + 1].mean(axis=1))
    downwards_mm = np.arange(z_mm[-1], z_mm[0], -row_mm)
    levels = {name: (z_mm[-1] - z) / row_mm for name, z in best.landmarks.z_mm.items()}
    return Panel(resample_z(np.array(lines), z_mm, downwards_mm), (row_mm, row_mm), levels=levels)
