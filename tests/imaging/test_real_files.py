"""Files from real scanners, against SimpleITK and pydicom."""

import highdicom as hd
import numpy as np
import pytest
from pydicom import uid

from service.analysis.selection import select
from service.analysis.settings import SelectionRules
from service.imaging.files import find_files, read_instances
from service.imaging.stacks import build_stack
from service.imaging.volume import Volume
from tests.dicom_factory import multi_frame, read_series, reoriented, transcoded, values_of
from tests.imaging.compare import agrees_with_simpleitk
from tests.imaging.phantom import slices, volume_of


def instances_at(path):
    instances, unreadable = read_instances(find_files([path]))
    assert unreadable == []
    return instances


@pytest.mark.parametrize(
    "name",
    [
        "series/chest-ct-soft",
        "series/abdomen-mr",
        "awkward/dicom2nifti/mr_enhanced_philips",
        *[f"awkward/dicom2nifti/mr_{name}" for name in ("implicit", "j2k", "jpeg_lossless", "rle")],
    ],
)
def test_geometry_and_values_agree_with_simpleitk(data, name):
    [stack] = select(instances_at(data / name), SelectionRules()).eligible
    assert agrees_with_simpleitk(stack)
    assert stack.notes == ()


@pytest.mark.parametrize(("pattern", "count"), [("CT_small*", 6), ("MR_small*", 6)])
def test_one_image_in_every_syntax(data, pattern, count):
    paths = sorted((data / "awkward").rglob(pattern))
    arrays = [select(instances_at(path), SelectionRules()).eligible[0].load() for path in paths]
    assert len(arrays) == count
    assert all(np.array_equal(array, arrays[0]) for array in arrays)


@pytest.mark.parametrize(
    ("name", "degrees"), [("dicom2nifti/ct_tilt_no_tag", 14), ("dcm_qa_ct/ct_phantom_tilt", 18.5)]
)
def test_tilt_comes_from_the_geometry(data, name, degrees):
    stack = build_stack(instances_at(data / "awkward" / name))
    volume = Volume(stack)
    assert stack.layout.tilt_deg == pytest.approx(degrees, abs=0.01)
    assert volume.shape == (512, 512)
    assert volume.z_mm[1] == pytest.approx((stack.affine() @ (1, 255.5, 255.5, 1))[2])


@pytest.mark.filterwarnings("ignore")
def test_what_highdicom_converted_to_multi_frame_equals_its_source(data, tmp_path):
    series = read_series(data / "series/abdomen-ct")[100:104]
    converted = hd.legacy.LegacyConvertedEnhancedCTImage(series, "2.25.7", 7, "2.25.8", 1)
    twin, clean = volume_of([converted], tmp_path), volume_of(series, tmp_path)
    assert twin.stack.header == clean.stack.header
    np.testing.assert_array_equal(twin.z_mm, clean.z_mm)
    np.testing.assert_array_equal(slices(twin), slices(clean))


def test_a_missing_slice(data):
    volume = Volume(build_stack(instances_at(data / "awkward/dicom2nifti/ct_missing_slice")))
    assert volume.gaps == [pytest.approx((28.1075, 38.1075))]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("pydicom-data/eCT_Supplemental.dcm", "functional map"),
        ("pydicom-data/emri_small.dcm", "each frame's position"),
        ("dicom2nifti/ct_missing_slice", "no soft tissue"),  # its pixels are a test ramp
    ],
)
def test_real_files_that_are_skipped(data, name, reason):
    [skipped] = select(instances_at(data / "awkward" / name), SelectionRules()).skipped
    assert reason in skipped.reason


def test_a_rewritten_chest_equals_its_clean_twin(data, tmp_path):
    series = read_series(data / "series/chest-ct-sharp")[10:13]
    twin = transcoded(multi_frame(reoriented(series, True, True)[::-1]), uid.HTJ2KLossless)
    volume = volume_of(twin, tmp_path)
    measured = np.array([volume.measured(index) for index in range(3)])
    clean = np.array([values_of(dataset) for dataset in series])
    assert (volume.stack.header.kernel_class, volume.stack.header.sex) == ("sharp", "F")
    assert measured.mean() > 0.95
    np.testing.assert_array_equal(slices(volume)[measured], clean[measured])
