import json

import numpy as np
import pytest
import SimpleITK

from models.regions import tissues
from models.scan import nearest
from models.training.saros import IGNORE, native_regions
from service.errors import HabitusError
from service.evaluation.labelled import read_truths
from service.evaluation.masks import with_skin
from tests.commands.running import habitus
from tests.dicom_factory import read_series, write_series


def test_a_labelled_folder_is_scored_and_compared(data, abdomen, tmp_path):
    """The mask is SAROS's, stored with its rows reversed and its skin counted as SAT."""
    first, last = 60, 130
    write_series(read_series(data / "series" / "abdomen-ct")[first:last], tmp_path / "in" / "ct")
    truth = np.zeros((last - first, *abdomen.shape), np.uint8)
    for regions, z_mm in zip(*native_regions(data / "saros", "case_293"), strict=True):
        if first <= (at := nearest(abdomen.z_mm, z_mm)) < last:
            found = tissues(regions * (regions != IGNORE), abdomen.slice(at))
            truth[at - first] = np.where(regions == 1, 2, found)
    mask = SimpleITK.GetImageFromArray(truth)
    mask.SetOrigin((*abdomen.origin_mm, abdomen.z_mm[first]))
    mask.SetSpacing((*abdomen.spacing_mm, 3))
    SimpleITK.WriteImage(SimpleITK.DICOMOrient(mask, "LAS"), tmp_path / "in" / "mask.nii.gz")
    labels = f"series_uid,weight_kg,sex,mask\n{abdomen.stack.series_uid},105,m,mask.nii.gz\n"
    (tmp_path / "in" / "labels.csv").write_text(labels)

    habitus("evaluate", "labelled", tmp_path / "in", "--out", tmp_path / "a", "--dilate-skin")
    rows = {row["output"]: row for row in json.loads((tmp_path / "a/figures.json").read_bytes())}
    assert min(rows[f"{name} Dice"]["mean"] for name in ("muscle", "SAT", "VAT")) > 0.93
    assert (rows["sex"]["f1"], rows["weight_kg"]["interval_coverage"]) == (1, 1)
    assert "test mcnemar" in habitus("evaluate", "compare", tmp_path / "a", tmp_path / "a").stdout


def test_the_skin_takes_only_unlabelled_pixels_of_the_body():
    labels, hu = np.uint8([[0, 0, 0, 2, 1, 0, 0]]), np.float32([[0, -900, 0, -100, 50, 0, 0]])
    assert with_skin(labels, hu).tolist() == [[0, 0, 2, 2, 1, 2, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffSeries_UID, Weight_kg ,sex\r\n1.2 , 70.5,f\r\n,,\r\n",
        'sex,weight_kg,series_uid,\n"F","70.5","1.2",\n\nF,70.5,1.2',
    ],
)
def test_labels_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    (truth,) = read_truths(tmp_path / "labels.csv")
    assert (truth.series_uid, truth.weight_kg, truth.sex) == ("1.2", 70.5, "F")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"series_uid;weight_kg\n1.2;70,5", "commas"),
        (b"series_uid,weight_kg\n1.2,70,5", "row 2: more cells"),
        (b"series_uid,wieght_kg\n1.2,70", "wieght_kg: no such column"),
        (b"series_uid,height_cm\n1.2,1.8", "row 2, height_cm"),
        (b"series_uid,sex\n1.2,M\n1.2,F", "row 3: this series already"),
        ("series_uid\n1.2".encode("utf-16"), "UTF-8"),
    ],
)
def test_faulty_labels_name_their_cause(tmp_path, content, cause):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(HabitusError, match=cause):
        read_truths(tmp_path / "labels.csv")
