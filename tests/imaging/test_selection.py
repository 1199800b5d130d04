import numpy as np
import pytest
from pydantic import ValidationError
from pydicom import uid

from service.analysis.selection import is_derived
from service.analysis.settings import SelectionRules
from tests.dicom_factory import CORONAL, SAGITTAL, edited, tilted
from tests.imaging.phantom import reason_for, scan, selection_of

LONG = np.arange(0, 156, 5)


@pytest.fixture(scope="module")
def long():
    return scan(LONG - 80)


@pytest.mark.parametrize(
    "worse",
    [
        {"ConvolutionKernel": "B70f"},
        {"ConvolutionKernel": "B45f"},
        {"ImageType": ["DERIVED", "SECONDARY", "REFORMATTED"]},
        {"SliceThickness": 10},
        {"SeriesDescription": "Mono 40keV"},
        {"PixelSpacing": [4, 4]},
        {"Modality": "MR", "SOPClassUID": uid.MRImageStorage},
    ],
    ids=str,
)
def test_the_fitter_series_comes_first(tmp_path, worse):
    selection = selection_of(scan([0, 5], SeriesNumber=1, **worse) + scan([0, 5]), tmp_path)
    assert [stack.number for stack in selection.eligible] == [2, 1]


def test_a_long_sharp_series_beats_a_few_soft_slices_and_a_gap_counts_against(tmp_path, long):
    sharp = edited(long, ConvolutionKernel="B70f", SeriesNumber=3, SeriesInstanceUID="2.25.3")
    gapped = scan(np.r_[LONG, 170] - 80, SeriesNumber=1)
    selection = selection_of(scan([0, 5], SeriesNumber=0) + sharp + gapped + long, tmp_path)
    assert [stack.number for stack in selection.eligible] == [2, 1, 3, 0]


@pytest.mark.parametrize("derived", [0, 3])
def test_the_middle_image_says_whether_a_series_is_derived(tmp_path, derived):
    series = scan(np.arange(7) * 5)
    series[derived].ImageType = ["DERIVED", "SECONDARY", "AXIAL"]
    (stack,) = selection_of(series, tmp_path).eligible
    assert len(stack.frames) == 7
    assert is_derived(stack) == bool(derived)


def test_ties_do_not_depend_on_file_order(tmp_path):
    series = scan([0], SeriesInstanceUID="2.25.8") + scan([0], SeriesInstanceUID="2.25.7")
    for order in (series, series[::-1]):
        stacks = selection_of(order, tmp_path).eligible
        assert [stack.series_uid for stack in stacks] == ["2.25.7", "2.25.8"]


@pytest.mark.parametrize(
    ("tags", "rules", "reason"),
    [
        ({"orientation": CORONAL}, {}, "A coronal reformat"),
        ({"orientation": SAGITTAL}, {}, "A sagittal reformat"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, {}, "A localizer"),
        ({"ImageType": ["DERIVED", "SECONDARY", "MIP"]}, {}, "A projection"),
        ({"Modality": "MR", "ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"]}, {}, "A mosaic"),
        ({"Modality": "MR", "SeriesDescription": "t2_localizer"}, {}, "exclude_description"),
        ({"SOPClassUID": uid.RTDoseStorage}, {}, "Not a CT or MR image (RT Dose)"),
        ({"SOPClassUID": "1.2.3"}, {}, "Not a CT or MR image (unknown class)"),
        ({"Modality": "PT"}, {}, "another modality"),
        ({"SliceThickness": 20}, {}, "20 mm thick; the limit is 10"),
        ({"SeriesDescription": "Lung MIP"}, {}, "exclude_description"),
        ({"SeriesDescription": "Lung_MinIP 5"}, {}, "exclude_description"),
        ({"SeriesDescription": "Iodine(Water)"}, {}, "exclude_description"),
        ({}, {"include_description": "venous"}, "include_description"),
        ({}, {"modalities": ["MR"]}, "CT is not among"),
        ({}, {"min_slices": 2}, "Fewer than 2"),
        ({"ImageType": ["DERIVED", "PRIMARY"]}, {"allow_derived": False}, "derived"),
    ],
)
def test_each_series_left_out_has_its_reason(tmp_path, tags, rules, reason):
    assert reason in reason_for(scan([0], **tags), tmp_path, **rules)


def test_the_tilt_limit(tmp_path):
    assert "Tilted 20 degrees" in reason_for(tilted(scan(), 20), tmp_path, max_tilt_deg=10)


def test_our_own_results_are_skipped_and_described(tmp_path):
    own = scan(
        [0],
        SOPClassUID=uid.SegmentationStorage,
        Modality="SEG",
        Manufacturer="Habitus",
        ManufacturerModelName="Habitus",
        SeriesNumber=900,
        SeriesDescription="Tissues",
    )
    selection = selection_of(scan([0]) + own, tmp_path)
    [skipped] = selection.skipped
    assert len(selection.eligible) == len(skipped.datasets) == 1
    assert (skipped.modality, skipped.number, skipped.description) == ("SEG", 900, "Tissues")
    assert skipped.reason == "A result made by Habitus"


def test_two_patients_under_one_study_uid(tmp_path):
    selection = selection_of(scan([0], PatientID="A-123") + scan([0], PatientID="B-456"), tmp_path)
    [note] = selection.notes
    assert selection.eligible == []
    assert [skipped.reason for skipped in selection.skipped] == [note, note]
    assert "more than one patient ID" in note
    assert "A-123" not in repr(selection)


def test_an_absent_patient_id_is_no_second_patient(tmp_path):
    assert len(selection_of(scan([0]) + scan([0], PatientID=None), tmp_path).eligible) == 2


@pytest.mark.parametrize(
    "rule", [{"min_slice": 3}, {"exclude_description": "("}, {"min_slices": 0}]
)
def test_a_faulty_rule_is_named(rule):
    with pytest.raises(ValidationError, match=next(iter(rule))):
        SelectionRules(**rule)
