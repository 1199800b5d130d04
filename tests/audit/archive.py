"""Small generated archives, and what an audit makes of them."""

import csv

import numpy as np
import pyarrow.parquet as pq

from tests.dicom_factory import CORONAL, make_series, write_series
from tests.node.images import make_uid

LOCALIZER = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"], "slices": 1}
REFORMAT = {"orientation": CORONAL, "origins_mm": [(0, y, 0) for y in range(8)], "slices": 8}


def series(study, name="axial", *, slices=2, **tags):
    """Water 8 pixels square in air, at 10 mm a pixel, in the study that `study` stands for."""
    values = np.full((slices, 16, 16), -1000)
    values[:, 4:12, 4:12] = 0
    header = {
        "StudyInstanceUID": make_uid(study),
        "SeriesInstanceUID": make_uid(study, name),
        "SeriesDescription": name,
        "PatientID": f"PAT-{study}",
        "AccessionNumber": f"ACC-{study}",
        "PatientWeight": 80,
        "PatientSex": "F",
        "StationName": "CT1",
    }
    return make_series(values, spacing_mm=(10.0, 10.0), **header | tags)


def write(root, study, name="axial", **tags):
    return write_series(series(study, name, **tags), root / str(study) / name)


def table(out):
    return pq.read_table(out / "series.parquet").to_pylist()


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def studies(out):
    """The names of the studies in the table."""
    return sorted({row["accession_number"].removeprefix("ACC-") for row in table(out)})
