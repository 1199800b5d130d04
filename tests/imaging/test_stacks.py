import numpy as np
import pytest
from pydicom import uid

from service.imaging import stacks
from service.imaging.errors import ImagingError
from service.imaging.spacing import find_gaps
from service.imaging.volume import Volume
from tests.dicom_factory import (
    CORONAL,
    SAGITTAL,
    edited,
    multi_frame,
    transcoded,
    values_of,
    with_new_uids,
)
from tests.imaging.phantom import (
    assert_is_body,
    frame_points_mm,
    reason_for,
    scan,
    stack_of,
    volume_of,
)

OTHER_PHASE = "images left out: another phase, echo or reconstruction"


def one_series(*parts):
    return edited([dataset for part in parts for dataset in part], SeriesInstanceUID="2.25.5")


@pytest.mark.parametrize("number", [None, 1, lambda index: (3, 1, 6, 2, 5, 4)[index]])
def test_instance_numbers_do_not_order_slices(tmp_path, number):
    stack = stack_of(edited(scan(), InstanceNumber=number)[::-1], tmp_path)
    assert stack.notes == ()
    assert_is_body(Volume(stack))


def test_duplicates_are_dropped_whatever_their_uid_or_encoding(tmp_path):
    series = scan()
    again = transcoded(with_new_uids(series[1:3]), uid.JPEGLSLossless)
    stack = stack_of(series + again + series[:1], tmp_path)
    assert stack.notes == ("3 images left out: a duplicate",)
    assert_is_body(Volume(stack))


def test_localizers_and_dose_pages_inside_the_series(tmp_path):
    localizer = scan([0], CORONAL, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    dose = scan([0], ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"])
    capture = scan([0], SOPClassUID=uid.SecondaryCaptureImageStorage)
    stack = stack_of(one_series(localizer, dose, capture, scan([7], SAGITTAL), scan()), tmp_path)
    assert stack.notes == (
        "1 image left out: a dose page or screen capture",
        "1 image left out: a localizer",
        "1 image left out: another orientation, size or frame of reference",
        "1 image left out: not a CT or MR image (Secondary Capture Image)",
    )
    assert_is_body(Volume(stack))


def test_a_reformat_is_not_rescued_by_its_axial_key_image(tmp_path):
    coronal = scan(orientation=CORONAL, centres=[(0, y, 0) for y in (0, 5)])
    assert "coronal reformat" in reason_for(one_series(scan([0]), coronal), tmp_path)


@pytest.mark.parametrize("shift_mm", [0, 2.5])
@pytest.mark.parametrize(
    ("keyword", "wanted", "other"),
    [
        ("AcquisitionNumber", 1, 2),
        ("AcquisitionTime", "101500", "101540.5"),
        ("TemporalPositionIdentifier", 1, 2),
        ("ConvolutionKernel", "I30f", "B70f"),
        ("ImageType", ["ORIGINAL", "PRIMARY"], ["DERIVED", "PRIMARY"]),
    ],
)
def test_two_phases_are_never_mixed(tmp_path, keyword, wanted, other, shift_mm):
    second = scan(np.arange(6) * 5 + shift_mm, plus=20, **{keyword: other})
    stack = stack_of(one_series(second, scan(**{keyword: wanted})), tmp_path)
    assert stack.notes == (f"6 {OTHER_PHASE}",)
    assert_is_body(Volume(stack))


def test_an_odd_label_on_one_slice_of_an_even_stack_is_no_phase(tmp_path):
    series = edited(scan(), AcquisitionNumber=lambda index: 2 if index == 3 else 1)
    assert_is_body(volume_of(series, tmp_path))


def test_the_longest_phase_is_kept(tmp_path):
    series = one_series(scan([5, 10, 15], plus=20, AcquisitionNumber=1), scan(AcquisitionNumber=2))
    assert_is_body(volume_of(series, tmp_path))


def test_a_hole_in_one_phase_is_not_filled_from_another(tmp_path):
    first = scan([0, 5, 10, 15, 25], AcquisitionNumber=1)
    volume = volume_of(one_series(first, scan(plus=20, AcquisitionNumber=2)), tmp_path)
    assert_is_body(volume, [0, 5, 10, 15, 25])
    assert volume.gaps == [(15, 25)]


@pytest.mark.parametrize("keyword", ["InstanceNumber", "AcquisitionNumber"])
def test_phases_told_apart_only_by_a_running_number(tmp_path, keyword):
    series = one_series(scan()[::-1], scan(plus=20)[::-1])
    assert_is_body(volume_of(edited(series, **{keyword: lambda index: index + 1}), tmp_path))


def test_phases_imaged_in_turn_at_each_position(tmp_path):
    series = one_series(*zip(scan(), scan(plus=20), strict=True))
    series = edited(
        series, InstanceNumber=lambda i: i + 1, AcquisitionTime=lambda i: f"1015{i / 2:04.1f}"
    )
    assert_is_body(volume_of(series, tmp_path))


def test_phases_that_nothing_tells_apart_are_refused(tmp_path):
    assert "same positions" in reason_for(one_series(scan(), scan(plus=20)), tmp_path)


def test_consecutive_acquisitions_join_across_a_shared_slice(tmp_path):
    chest, abdomen = scan([15, 20, 25], AcquisitionNumber=1), scan([0, 5, 10], AcquisitionNumber=2)
    seam = scan([15], plus=20, AcquisitionNumber=2)
    assert_is_body(volume_of(one_series(chest, seam, abdomen), tmp_path))


def test_frames_of_reference_are_not_mixed(tmp_path):
    other = scan([30, 35], FrameOfReferenceUID="2.25.77")
    assert_is_body(volume_of(one_series(scan(), other), tmp_path))


def test_a_frame_of_reference_replaced_file_by_file_is_ignored(tmp_path):
    assert_is_body(volume_of(edited(scan(), FrameOfReferenceUID=lambda i: f"2.25.{i}"), tmp_path))


def test_one_uid_on_different_images_is_refused(tmp_path):
    assert "share one" in reason_for(scan(SOPInstanceUID="2.25.3"), tmp_path)


@pytest.mark.parametrize(
    ("steps", "gaps"),
    [
        ([], []),
        ([5, 5, 10], [2]),
        ([10, 5, 5, 5, 5], [0]),
        ([5, 5, 5, 20, 15, 5, 5, 5], [3, 4]),
        ([5, 5, 5, 10, 5, 10, 5, 5, 5], [3, 5]),
        ([0.6, 0.7, 0.6, 0.6, 0.7, 0.6], []),
        ([1, 1, 1, 1, 5, 5, 5], []),
        ([5, 5, 5, 3.75, 2.5, 2.5, 2.5], []),
        ([2.5, 2.5, 2.5, 10, 5, 5, 5], [3]),
        ([5, 5, 5, 1, 5, 5, 5], []),
        ([200], [0]),
    ],
)
def test_gaps_are_told_from_jitter_and_changes_of_spacing(steps, gaps):
    assert find_gaps(np.cumsum([0, *steps])) == gaps


def test_rounding_in_orientation_spacing_and_position_changes_nothing(tmp_path):
    series = scan()
    for dataset in series[1::3]:
        dataset.ImageOrientationPatient = [1, 0.00002, 0, 0, 0.999999, 0]
        dataset.PixelSpacing = [9.0001, 8]
        dataset.ImagePositionPatient[0] += 0.01
    volume = volume_of(series, tmp_path)
    assert not volume.resampled
    assert_is_body(volume)


@pytest.mark.parametrize(("stated", "thickness_mm"), [(8, 8), (None, 5), (b"", 5), (0, 5)])
def test_thickness_is_not_spacing(tmp_path, stated, thickness_mm):
    stack = stack_of(scan(SliceThickness=stated), tmp_path)
    assert (stack.thickness_mm, stack.step_mm) == (thickness_mm, 5)


@pytest.mark.parametrize("legacy", [False, True])
def test_a_multi_frame_file_with_several_stacks(tmp_path, legacy):
    frames = scan(plus=20, StackID="2") + scan(StackID="1")[::-1]
    frames += scan(orientation=CORONAL, centres=[(0, y, 0) for y in range(9)], StackID="3")
    stack = stack_of(multi_frame(frames, legacy=legacy), tmp_path)
    assert [frame.frame_number for frame in stack.frames] == [12, 11, 10, 9, 8, 7]
    assert_is_body(Volume(stack))


@pytest.mark.parametrize(("orientation", "normal"), [(CORONAL, (0, 1, 0)), (SAGITTAL, (1, 0, 0))])
def test_mr_keeps_its_first_echo_and_its_own_planes(tmp_path, orientation, normal):
    planes = {"orientation": orientation, "centres": np.outer([0, 4, 8], normal), "Modality": "MR"}
    first = scan(EchoTime=2.4, **planes)
    stack = stack_of(one_series(scan(plus=20, EchoTime=4.8, **planes), first[::-1]), tmp_path)
    np.testing.assert_array_equal(stack.load(), [values_of(dataset) for dataset in first])
    corner = stack.affine() @ (2, 39, 47, 1)
    np.testing.assert_allclose(corner[:3], frame_points_mm(stack.frames[2])[:, 39, 47])
    with pytest.raises(ImagingError, match="Only CT"):
        Volume(stack)


def test_interleaved_mr_acquisitions_form_one_stack(tmp_path):
    series = edited(scan(Modality="MR"), AcquisitionNumber=lambda index: index % 2)
    assert len(stack_of(series, tmp_path).frames) == 6


def test_an_uneven_stack_has_no_affine(tmp_path):
    with pytest.raises(ImagingError, match="not evenly spaced"):
        stack_of(scan([0, 5, 10, 12], Modality="MR"), tmp_path).affine()


def test_size_limits(tmp_path, monkeypatch):
    assert "limit of 2048 x 2048" in reason_for(scan([0], Rows=60000, Columns=60000), tmp_path)
    assert "limit of 20,000" in reason_for(scan([0], NumberOfFrames=2**31 - 1), tmp_path)
    monkeypatch.setattr(stacks, "MAX_LOADED_BYTES", 1000)
    with pytest.raises(ImagingError, match="to load"):
        stack_of(scan([0]), tmp_path).load()
    monkeypatch.setattr(stacks, "MAX_SERIES_FRAMES", 5)
    assert "more images than the limit of 5" in reason_for(scan(), tmp_path)
