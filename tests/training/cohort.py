"""Generated patients: the demo's trunk, stretched. Their size tells their weight and height.

python -m tests.training.cohort FOLDER COUNT
"""

import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from service.demo.anatomy import HEIGHTS_MM, draw
from service.demo.drawing import PIXEL_MM
from tests.dicom_factory import make_series, write_series

STEP_MM = float(HEIGHTS_MM[1] - HEIGHTS_MM[0])
_SHRINK = 2


@cache
def _trunk(every):
    size = {"fx": 1 / _SHRINK, "fy": 1 / _SHRINK, "interpolation": cv2.INTER_AREA}
    return np.array([cv2.resize(draw(z_mm), None, **size) for z_mm in HEIGHTS_MM[::every]])


def write_patient(folder, number, every=3, **tags):
    """Age and sex leave no trace in the images. Weight has 2 kg of noise."""
    random = np.random.default_rng(number)
    stature, girth = random.uniform(0.88, 1.12), random.uniform(0.86, 1.16)
    stated = {
        "StudyInstanceUID": f"2.25.{number + 1}",
        "PatientID": f"GENERATED-{number}",
        "PatientWeight": round(80 * stature * girth**2 + random.normal(0, 2), 1),
        "PatientSize": round(1.74 * stature, 2),
        "PatientAge": f"{random.integers(20, 90):03}Y",
        "PatientSex": "MF"[number % 2],
    }
    trunk = _trunk(every)
    # Every patient has the same pixel grid, so the air around the body gives nothing away.
    size = round(500 / _SHRINK)
    shift = (size - girth * np.array(trunk.shape[:0:-1])) / 2
    matrix = np.column_stack([np.eye(2) * girth, shift])
    hu = np.array([cv2.warpAffine(one, matrix, (size, size), borderValue=-1000) for one in trunk])
    hu = np.rint(hu + random.normal(0, 8, hu.shape)).astype(np.int16)
    series = make_series(
        hu,
        spacing_mm=(PIXEL_MM * _SHRINK,) * 2,
        step_mm=round(STEP_MM * every * stature, 2),
        SliceThickness=3,
        **stated | tags,
    )
    return write_series(series, Path(folder) / str(number))


if __name__ == "__main__":
    for patient in range(int(sys.argv[2])):
        write_patient(sys.argv[1], patient)
