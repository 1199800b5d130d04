import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

from service.imaging.errors import ImagingError
from service.imaging.files import read_instance
from service.imaging.stacks import build_stack
from tests.dicom_factory import (
    LOSSLESS_SYNTAXES,
    edited,
    make_series,
    multi_frame,
    resized,
    restored,
    transcoded,
    values_of,
    with_values,
    write_series,
)
from tests.imaging.phantom import assert_is_body, reason_for, scan, volume_of
from tests.validators import run_tool

ROWS, COLUMNS = np.indices((128, 128))
RADIUS = np.hypot(ROWS - 63.5, COLUMNS - 63.5)


@pytest.mark.parametrize("syntax", LOSSLESS_SYNTAXES, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize(("signed", "intercept"), [(True, 0), (False, -1024)])
def test_every_syntax_signed_and_unsigned(tmp_path, syntax, bits, signed, intercept):
    series = restored(scan([0]), signed=signed, intercept=intercept, bits=bits)
    assert_is_body(volume_of(transcoded(series, syntax), tmp_path), [0])


def test_a_sign_bit_below_the_codestreams_precision(tmp_path):
    series = with_values(scan([0]), lambda hu: hu.astype(int) & 0xFFF)
    series = edited(transcoded(series, uid.JPEGLSLossless), BitsStored=12, HighBit=11)
    assert_is_body(volume_of(series, tmp_path), [0])


@pytest.mark.parametrize(("fragments", "table"), [(1, False), (3, True), (3, False)])
def test_fragmented_frames(tmp_path, fragments, table):
    series = transcoded(
        multi_frame(scan()), uid.JPEGLSLossless, fragments=fragments, offset_table=table
    )
    assert_is_body(volume_of(series, tmp_path))


def test_rescale_is_read_for_each_slice(tmp_path):
    series = restored(scan(), signed=False, slope=0.25, intercept=lambda index: -1024 - 50 * index)
    assert_is_body(volume_of(series, tmp_path))
    assert_is_body(volume_of(multi_frame(series), tmp_path))


def noisy_image():
    """Air that is clipped at -1024 half of the time, around water."""
    air = np.random.default_rng(0).normal(-1020, 15, RADIUS.shape).clip(-1024).round()
    return np.where(RADIUS < 30, 0, air)


@pytest.mark.parametrize(
    ("fill_hu", "tags"),
    [
        (-3024, {"PixelPaddingValue": -2000}),
        (-3024, {"PixelPaddingValue": (63536).to_bytes(2, "little")}),
        (5000, {"PixelPaddingValue": 6000, "PixelPaddingRangeLimit": 6100}),
        (-1024, {"PixelPaddingValue": 0}),
        (0, {"PixelPaddingValue": 1024}),
        (-2048, {}),
        (-1024, {}),
        (-1000, {}),
        (0, {}),
    ],
)
@pytest.mark.parametrize(
    "radius", [RADIUS - 64, RADIUS - 46, np.hypot(ROWS - 85, COLUMNS - 63) - 85]
)
def test_padding_reads_as_air_and_is_not_measured(tmp_path, fill_hu, tags, radius):
    image = np.where(radius > 0, fill_hu, noisy_image())
    series = make_series([image], spacing_mm=(3, 3))
    for keyword, value in tags.items():
        is_unsigned = isinstance(value, bytes)
        value = int.from_bytes(value, "little") if is_unsigned else value
        series[0].add_new(keyword, "US" if is_unsigned else "SS", value)
    volume = volume_of(series, tmp_path)
    outside, inside = radius > 1, radius < -2
    inside[[0, 1, -2, -1]] = inside[:, [0, 1, -2, -1]] = False
    assert not volume.measured(0)[outside].any()
    assert (volume.slice(0)[outside] == -1000).all()
    assert volume.measured(0)[inside].all()
    np.testing.assert_array_equal(volume.slice(0)[inside], image[inside])


def test_air_around_a_noiseless_body_is_measured(tmp_path):
    image = np.where(np.hypot((ROWS - 64) / 35, (COLUMNS - 64) / 55) < 1, 40, -1000)
    assert volume_of(make_series([image]), tmp_path).measured(0)[RADIUS < 61].all()


def test_a_round_body_whose_air_was_replaced_by_padding(tmp_path):
    series = make_series([np.where(RADIUS < 45, 40, -3024)], spacing_mm=(3, 3))
    np.testing.assert_array_equal(volume_of(series, tmp_path).measured(0), RADIUS < 45)


def test_streaks_below_air_read_as_air_but_were_measured(tmp_path):
    image = noisy_image() + 20
    image[60:62, 50:70] = -1900
    volume = volume_of(make_series([image]), tmp_path)
    assert volume.slice(0).min() == -1024
    assert volume.measured(0)[RADIUS < 60].all()


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"RescaleType": "MGML"}, "not HU"),
        ({"RescaleType": "HU_MOD"}, "not HU"),
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "EFF_ATOMIC_NUM"]}, "not HU"),
        ({"RescaleIntercept": None}, "no rescale"),
        ({"RescaleSlope": 0}, "no rescale"),
        ({"RescaleSlope": b"1e300"}, "no rescale"),
        ({"ImagePositionPatient": b"1\\2\\1e300"}, "no position"),
        ({"RescaleIntercept": 0}, "neither air nor fat"),
        ({"RescaleIntercept": -2048}, "no soft tissue"),
        ({"PhotometricInterpretation": "PALETTE COLOR"}, "colour"),
        ({"BitsAllocated": 12}, "bit depth"),
        ({"Rows": 20}, "more pixel data"),
        ({"PixelData": None}, "no integer pixel data"),
        ({"PixelSpacing": [0, 0]}, "pixel spacing"),
        ({"ImagePositionPatient": b"1\\2\\nan"}, "no position"),
        ({"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "orientation"),
    ],
)
def test_what_cannot_be_read_as_hu_is_skipped(tmp_path, tags, reason):
    assert reason in reason_for(scan([0], **tags), tmp_path)


def test_a_map_labelled_as_hu_is_caught_by_its_pixels(tmp_path):
    iodine = with_values(scan([0]), lambda hu: np.random.default_rng(0).normal(hu > -500, 5))
    assert "not HU" in reason_for(iodine, tmp_path)


@pytest.mark.parametrize(
    ("tool", "option", "error_hu"),
    [("dcmcjpeg", "+ee", 10), ("dcmcjpeg", "+el", 0), ("dcmcjpls", "+en", 2), ("dcmcrle", "-q", 0)],
)
def test_what_dcmtk_compressed(tmp_path, tool, option, error_hu):
    series = restored(resized(scan([0]), 256, 256), signed=False, intercept=-1024, bits=12)
    [plain] = write_series(series, tmp_path)
    assert run_tool(tool, option, plain, tmp_path / "packed").returncode == 0
    stack = build_stack([read_instance(tmp_path / "packed")])
    assert np.abs(stack.load() - values_of(series[0])).mean() <= error_hu
    assert stack.notes == (("The images were compressed with loss",) if error_hu else ())


def test_an_overlay_in_the_unused_bits_is_cleared(tmp_path):
    [dataset] = restored(scan([0]), signed=False, intercept=-1024, bits=12)
    dataset.PixelData = (np.frombuffer(dataset.PixelData, "<u2") | 0x8000).tobytes()
    assert_is_body(volume_of([dataset], tmp_path), [0])


def test_unsigned_jpeg2000_under_a_signed_header(tmp_path):
    series = with_values(scan([0]), lambda hu: hu.astype(int) & 0x1FFF)
    series = transcoded(restored(series, signed=False, intercept=0, bits=13), uid.JPEG2000Lossless)
    series = edited(series, PixelRepresentation=1, BitsStored=16, HighBit=15)
    assert_is_body(volume_of(series, tmp_path), [0])


@pytest.mark.parametrize(
    "syntax",
    [
        uid.JPEGLSLossless,
        uid.JPEG2000Lossless,
        uid.HTJ2KLossless,
        uid.JPEGLosslessSV1,
        uid.RLELossless,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_a_codestream_that_stops_early_raises_when_its_slice_is_asked_for(tmp_path, syntax):
    series = transcoded(scan(), syntax)
    frame = get_frame(series[1].PixelData, 0)
    series[1].PixelData = encapsulate([frame[: len(frame) * 3 // 4]])
    volume = volume_of(series, tmp_path)
    assert volume.slice(0).max() > 0
    with pytest.raises(ImagingError, match=r"cannot be decoded|cut short") as caught:
        volume.slice(1)
    assert str(tmp_path) not in str(caught.value)


def test_a_codestream_of_another_size_than_the_header_is_refused(tmp_path):
    for syntax in (uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.JPEGLosslessSV1):
        series = edited(transcoded(scan([0]), syntax), Rows=48, Columns=40)
        assert "another size" in reason_for(series, tmp_path)


def test_a_file_that_has_gone(tmp_path):
    volume = volume_of(scan(), tmp_path)
    volume.frame_at(1).instance.path.unlink()
    with pytest.raises(ImagingError, match=r"^An image file can no longer be read$"):
        volume.slice(1)


def test_blank_images_are_air_at_the_ends_but_a_fault_in_the_middle(tmp_path):
    series = scan()
    for index in (0, 1, 4):
        [series[index]] = with_values([series[index]], np.zeros_like)
    volume = volume_of(series, tmp_path)
    assert (volume.slice(1) == -1000).all()
    assert not volume.measured(1).any()
    with pytest.raises(ImagingError, match="blank"):
        volume.slice(4)
