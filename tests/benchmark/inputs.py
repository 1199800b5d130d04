"""The inputs that several parts share. Each is made once in the work folder."""

import os
import shutil
from pathlib import Path

from pydicom import uid

from tests.dicom_factory import read_series, with_new_uids, write_series
from tests.published import benchmark as published

SERIES = Path(os.environ["HABITUS_TEST_DATA"]) / "series"
ABDOMEN = SERIES / "abdomen-ct"


def emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def new_study(series):
    return with_new_uids(
        series, StudyInstanceUID=uid.generate_uid(None), SeriesInstanceUID=uid.generate_uid(None)
    )


def abdomen_as(change, folder):
    if not folder.exists():
        write_series(change(read_series(ABDOMEN)), folder)
    return folder


def thin_slices(work):
    """807 slices. TotalSegmentator's input and weights are made with them."""
    if not (work / "body-stats").exists():
        published.offline(work)
        published.apart(published.prepare, work, "body-stats")
    return work / "dicom"
