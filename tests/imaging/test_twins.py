"""A real abdomen in untidy forms, through the whole analysis, against its clean twin."""

import random

import numpy as np
import pytest
import SimpleITK
from pydicom import dcmread, uid

from dicom_sr import Tissue, Verdict, codes, read_sr
from service.analysis.settings import AnalysisSettings
from service.analysis.study import analyze_study
from tests.dicom_factory import (
    CORONAL,
    edited,
    multi_frame,
    read_series,
    reoriented,
    resized,
    restored,
    tilted,
    transcoded,
    values_of,
    with_new_uids,
    write_series,
)
from tests.validators import assert_valid, read_with_dcmqi, run_tool

# pydicom objects to writing the malformed values that these tests read.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# From the sacrum to T11. L3 lies at -461.
CROP_MM = (-560, -320)
AREAS = ("muscle_area_cm2", "sat_area_cm2", "vat_area_cm2")
VOLUMES = ("muscle_volume_cm3", "sat_volume_cm3", "vat_volume_cm3")
TYPE_2 = ("PatientBirthDate", "AccessionNumber", "StudyID", "StudyDate", "StudyTime")


def z_of(dataset):
    return float(dataset.ImagePositionPatient[2])


def run(series, folder):
    return analyze_study(write_series(series, folder / "in"), folder / "out", AnalysisSettings())


def composition_of(output):
    return output.result.series[0].composition


@pytest.fixture(scope="module")
def abdomen(data):
    series = read_series(data / "series" / "abdomen-ct")
    return [dataset for dataset in series if CROP_MM[0] < z_of(dataset) < CROP_MM[1]]


@pytest.fixture(scope="module")
def clean(abdomen, tmp_path_factory):
    output = run(abdomen, tmp_path_factory.mktemp("clean"))
    assert composition_of(output).l3.z_mm == pytest.approx(-461, abs=8)
    return output


def careless_export(series):
    later = with_new_uids(series[20:40], RescaleIntercept=-994, AcquisitionNumber=99)
    localizer = with_new_uids(series[:1], ImageOrientationPatient=list(CORONAL))
    dose = with_new_uids(series[:1], ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"])
    series = restored(series, signed=True, intercept=lambda index: -10 * index)
    series += later + localizer + dose + with_new_uids(series[30:33])
    random.Random(0).shuffle(series)
    return transcoded(edited(series, InstanceNumber=None), uid.JPEGLosslessSV1)


def prone_enhanced(series):
    second = edited(series[:10], RescaleIntercept=-994)
    frames = edited(series[::-1], StackID="1") + edited(second, StackID="2")
    return transcoded(multi_frame(reoriented(frames, False, True, True)), uid.HTJ2KLossless)


def decubitus_legacy(series):
    frames = reoriented(series, True, True, False)
    return transcoded(multi_frame(frames, legacy=True), uid.ExplicitVRBigEndian)


def uneven(series):
    """Half as many slices above L2, one missing below L4, and positions that were rounded."""
    kept = [one for i, one in enumerate(series) if i != 8 and (z_of(one) < -420 or i % 2)]
    x, y, _ = series[0].ImagePositionPatient
    return edited(kept, ImagePositionPatient=lambda i: [x, y, z_of(kept[i]) + i % 3 / 100])


def assert_on_source_pixels(seg_path, series, least_share):
    """Under each tissue's mask, the image that it references has that tissue's HU."""
    sources = {dataset.SOPInstanceUID: dataset for dataset in series}
    seg, images, hu = dcmread(seg_path), {}, {tissue: [] for tissue in Tissue}
    for mask, group in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        [reference] = group.DerivationImageSequence[0].SourceImageSequence
        source = sources[reference.ReferencedSOPInstanceUID]
        number = reference.get("ReferencedFrameNumber")
        if (key := (source.SOPInstanceUID, number)) not in images:
            images[key] = values_of(source, number)
        if number:
            source = source.PerFrameFunctionalGroupsSequence[number - 1].PlanePositionSequence[0]
        position = group.PlanePositionSequence[0].ImagePositionPatient
        np.testing.assert_allclose(position, source.ImagePositionPatient, atol=1e-4)
        tissue = group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        hu[tissue].append(images[key][mask > 0])
    for tissue, low, high in ((Tissue.MUSCLE, -29, 150), (Tissue.SAT, -190, -30)):
        values = np.concatenate(hu[tissue])
        assert np.mean((values >= low) & (values <= high)) >= least_share


@pytest.mark.parametrize(
    ("form", "character_set", "name"),
    [
        (careless_export, ["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        (prone_enhanced, ["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
        (decubitus_legacy, "ISO_IR 144", "Иванов^Пётр"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_same_pixels_give_the_same_numbers(abdomen, clean, tmp_path, form, character_set, name):
    series = form(named(abdomen, character_set, name))
    output = run(series, tmp_path)
    assert composition_of(output) == composition_of(clean)
    assert_on_source_pixels(output.objects["seg"], series, 1)
    assert_named(output, name)


def named(series, character_set, name):
    text = {"PatientName": name, "SeriesDescription": name}
    return edited(series, SpecificCharacterSet=character_set, **text)


def assert_named(output, name):
    assert [dcmread(path).PatientName for path in output.objects.values()] == [name] * 3
    assert read_sr(dcmread(output.objects["sr"])).series[0].description == name
    assert name in output.objects["sr"].with_name("result.json").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("form", "least_share"),
    [
        (lambda series: tilted(series, 12), 0.97),
        (lambda series: resized(series, 256, 256), 1),
        (lambda series: resized(series, 512, 1024), 1),
        (uneven, 1),
    ],
    ids=["tilted", "256 matrix", "non-square pixels", "uneven"],
)
def test_other_geometry_gives_measures_within_two_percent(
    abdomen, clean, tmp_path, form, least_share
):
    series = form(abdomen)
    output = run(series, tmp_path)
    twin, expected = composition_of(output), composition_of(clean)
    for field in VOLUMES:
        volume_cm3 = getattr(expected.t12_l4, field)
        assert getattr(twin.t12_l4, field) == pytest.approx(volume_cm3, rel=0.02)
    for field in AREAS:
        assert getattr(twin.l3, field) == pytest.approx(getattr(expected.l3, field), rel=0.02)
    assert_on_source_pixels(output.objects["seg"], series, least_share)


def test_part_of_the_range_under_a_bare_header_gives_l3_alone(abdomen, clean, tmp_path):
    series = named([one for one in abdomen if z_of(one) < -385], "ISO_IR 100", "Müller^Jürgen")
    series = edited(series, PatientWeight=0, PatientSex="O", **dict.fromkeys(TYPE_2))
    output = run(series, tmp_path)
    [result] = output.result.series
    assert result.composition.t12_l4 is None
    assert "T12" in result.composition.reason
    for field in AREAS:
        expected = getattr(composition_of(clean).l3, field)
        assert getattr(result.composition.l3, field) == pytest.approx(expected, rel=0.02)
    assert (result.checks["weight"].verdict, result.checks["weight"].header) == ("missing", None)
    assert result.checks["sex"].verdict is Verdict.NOT_ASSESSED
    assert_named(output, "Müller^Jürgen")
    for path in output.objects.values():
        assert_valid(path)


def test_an_unchanged_study_gives_the_same_bytes(abdomen, clean, tmp_path):
    again = run(abdomen[::-1], tmp_path)
    first, second = (output.objects["seg"] for output in (clean, again))
    for name in ("result.json", "summary.png"):
        assert first.with_name(name).read_bytes() == second.with_name(name).read_bytes()
    assert dcmread(first).PixelData == dcmread(second).PixelData
    assert dcmread(first).SOPInstanceUID == dcmread(second).SOPInstanceUID


def test_dcmqi_returns_the_reported_values_and_masks_of_that_size(abdomen, clean, tmp_path):
    found = composition_of(clean)
    numbers, _ = read_with_dcmqi(clean.objects["sr"], tmp_path)
    options = ("--inputDICOM", clean.objects["seg"], "--outputDirectory", tmp_path, "-t", "nrrd")
    run_tool("segimage2itkimage", *options)
    for tissue in Tissue:
        area_cm2 = getattr(found.l3, f"{tissue.name.lower()}_area_cm2")
        volume_cm3 = getattr(found.t12_l4, f"{tissue.name.lower()}_volume_cm3")
        finding = codes.TISSUES[tissue].value
        assert numbers[finding, codes.VERTEBRAE["L3"].value, codes.AREA.value] == (area_cm2, "cm2")
        assert numbers[finding, codes.T12_L4.value, codes.VOLUME.value] == (volume_cm3, "cm3")

        image = SimpleITK.ReadImage(tmp_path / f"{tissue.value}.nrrd")
        masks, spacing_cm = (
            SimpleITK.GetArrayFromImage(image) > 0,
            np.divide(image.GetSpacing(), 10),
        )
        x, y, _ = map(float, abdomen[0].ImagePositionPatient)
        column, row, l3 = image.TransformPhysicalPointToIndex((x, y, found.l3.z_mm))
        assert (column, row) == (0, 0)
        assert masks[l3].sum() * spacing_cm[:2].prod() == pytest.approx(area_cm2, abs=0.06)
        assert masks.sum() * spacing_cm.prod() == pytest.approx(volume_cm3, abs=0.06)
