import tempfile
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.imaging import frames
from service.imaging.errors import ImagingError
from service.imaging.volume import Volume
from tests.dicom_factory import (
    LOSSLESS_SYNTAXES,
    ORIENTATIONS,
    edited,
    multi_frame,
    reoriented,
    resized,
    tilted,
    transcoded,
    values_of,
)
from tests.imaging.phantom import (
    assert_is_body,
    frame_points_mm,
    ramp,
    scan,
    slice_points_mm,
    slices,
    stack_of,
    volume_of,
)
from tests.peers import wait_until

Z_MM = np.arange(-60.0, 61, 8)


def rotation(axis, degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.roll([[1, 0, 0], [0, cos, -sin], [0, sin, cos]], (axis, axis), (0, 1))


def cut(matrix, *, along_normal=False, z_mm=Z_MM):
    centres = np.outer(z_mm, matrix[:, 2] if along_normal else (0, 0, 1))
    return scan(orientation=matrix.T[:2].ravel(), centres=centres)


SKEWED = {
    "gantry tilt": lambda: cut(rotation(0, 15)),
    "gantry tilt, other way": lambda: cut(rotation(0, -30)),
    "tilt with uneven spacing": lambda: cut(rotation(0, 9), z_mm=np.r_[-40:0:4, 0:41:8]),
    "sideways tilt": lambda: cut(rotation(1, 10)),
    "oblique": lambda: cut(rotation(0, 12) @ rotation(1, -8) @ rotation(2, 20), along_normal=True),
    "rotated": lambda: cut(rotation(2, 40)),
    "shifted halfway": lambda: scan(centres=[(20 * (z > 0), 0, z) for z in Z_MM]),
    "prone tilt": lambda: reoriented(cut(rotation(0, 15)), True, True, False),
}


@settings(max_examples=25)
@given(
    order=st.permutations(range(6)),
    orientation=st.sampled_from(ORIENTATIONS),
    syntax=st.sampled_from(LOSSLESS_SYNTAXES),
    enhanced=st.booleans(),
)
def test_shuffling_reorienting_and_transcoding_change_nothing(order, orientation, syntax, enhanced):
    series = reoriented(scan(), *orientation)
    series = edited([series[index] for index in order], InstanceNumber=lambda index: index + 1)
    with tempfile.TemporaryDirectory() as folder:
        volume = volume_of(transcoded(multi_frame(series) if enhanced else series, syntax), folder)
        assert not volume.resampled
        assert_is_body(volume)
        np.testing.assert_array_equal(volume.native(2), volume.slice(2))


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_labels_land_on_the_source_pixels(tmp_path, orientation):
    volume = volume_of(reoriented(scan(), *orientation), tmp_path)
    labels = {index: (volume.slice(index) > 40).astype(np.uint8) for index in (4, 1)}
    sources, masks = volume.to_source(labels)
    assert sources == [volume.frame_at(1), volume.frame_at(4)]
    for source, mask in zip(sources, masks, strict=True):
        np.testing.assert_array_equal(mask, source.rescaled(source.stored()) > 40)


@pytest.mark.parametrize("form", SKEWED)
def test_skewed_stacks_give_true_axial_slices(tmp_path, form):
    volume = volume_of(SKEWED[form](), tmp_path)
    assert volume.resampled
    assert (np.diff(volume.z_mm) > 0).all()
    assert volume.gaps == []
    for index in np.flatnonzero(np.abs(volume.z_mm) < 13):
        x, y, z = slice_points_mm(volume, index)
        core = np.hypot(x / 125, y / 75) < 1
        assert volume.measured(index)[core].all()
        np.testing.assert_allclose(volume.slice(index)[core], ramp(x, y, z)[core], atol=0.7)


@pytest.mark.parametrize("form", SKEWED)
def test_labels_of_skewed_stacks_land_where_they_belong(tmp_path, form):
    def inside(x, y, z, margin_mm=0):
        return (abs(x - 30) < 60 + margin_mm) & (abs(y + 20) < 50 + margin_mm)

    volume = volume_of(SKEWED[form](), tmp_path)
    chosen = np.flatnonzero(np.abs(volume.z_mm) < 17)
    labels = {i: inside(*slice_points_mm(volume, i)).astype(np.uint8) * 3 for i in chosen}
    low, high = volume.z_mm[chosen[[0, -1]]]
    found = dict(zip(*volume.to_source(labels), strict=True))
    for frame in volume.stack.frames:
        x, y, z = frame_points_mm(frame)
        mask = found.get(frame, np.zeros_like(x))
        assert (mask[inside(x, y, z, -5) & (z > low) & (z < high)] == 3).all()
        assert not mask[~inside(x, y, z, 5) | (z < low - 5.5) | (z > high + 5.5)].any()


def test_what_no_tilted_frame_covers_is_unmeasured_air(tmp_path):
    z_mm = np.r_[-80:-19:10, 20:81:10]
    volume = volume_of(cut(rotation(0, 20), z_mm=z_mm), tmp_path)
    assert volume.gaps == [pytest.approx((-20, 20))]
    for index in (0, 5, 13):
        x, y, z = slice_points_mm(volume, index)
        distance_mm = np.abs((z - y * np.tan(np.radians(20)))[..., None] - z_mm).min(axis=-1)
        assert not volume.measured(index)[distance_mm > 5.1].any()
        assert (volume.slice(index)[distance_mm > 5.1] == -1000).all()
        assert volume.measured(index)[(distance_mm < 4.9) & (np.hypot(x, y) < 150)].all()


def test_native_is_the_acquired_image_even_when_tilted(tmp_path):
    series = tilted(scan(Z_MM), 15)
    volume = volume_of(series, tmp_path)
    assert volume.spacing_mm == pytest.approx((9, 8))
    np.testing.assert_array_equal(volume.native(7), values_of(series[7]))


@pytest.mark.parametrize("shape", [(256, 256), (1024, 1024), (256, 512)])
def test_area_does_not_depend_on_the_matrix(tmp_path, shape):
    volume = volume_of(resized(scan([0]), *shape), tmp_path)
    area_mm2 = (volume.slice(0) > -500).sum() * np.prod(volume.spacing_mm)
    assert area_mm2 == pytest.approx(np.pi * 150 * 120, rel=0.01)


@pytest.fixture
def decoded(monkeypatch):
    calls, decode = [], frames.decode
    monkeypatch.setattr(frames, "decode", lambda *args: calls.append(args) or decode(*args))
    return calls


@pytest.mark.parametrize("form", [scan, SKEWED["oblique"]])
def test_each_frame_is_decoded_on_demand_and_once_among_threads(tmp_path, decoded, form):
    stack = stack_of(form(), tmp_path)
    decoded.clear()
    volume = Volume(stack)
    assert decoded == []
    indices = np.repeat(range(len(stack.frames)), 4)
    with ThreadPoolExecutor(4) as pool:
        images = list(pool.map(volume.slice, indices))
    np.testing.assert_array_equal(images, slices(volume)[indices])
    assert len(decoded) == len(stack.frames)


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


def test_nothing_is_prefetched_under_a_limit_of_one_thread(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    volume, before = volume_of(scan(), tmp_path), set(threading.enumerate())
    volume.prefetch(range(6))
    volume.slice(0)
    assert set(threading.enumerate()) <= before


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("form", [lambda: scan(Z_MM), SKEWED["oblique"]])
def test_prefetching_changes_no_slice_and_decodes_nothing_twice(tmp_path, decoded, form):
    stack = stack_of(form(), tmp_path)
    expected = slices(Volume(stack))
    decoded.clear()
    volume = Volume(stack)
    volume.prefetch(range(len(stack.frames)))
    np.testing.assert_array_equal(slices(volume), expected)
    assert len(decoded) == len(stack.frames)


@pytest.mark.usefixtures("two_threads")
def test_prefetching_keeps_a_few_slices_ahead_and_ends_with_its_volume(tmp_path, decoded):
    volume = volume_of(scan(Z_MM), tmp_path)
    decoded.clear()
    before = set(threading.enumerate())
    volume.prefetch(range(15, -1, -1))
    wait_until(lambda: len(decoded) == 6)
    volume.slice(15)
    threads, paths = set(threading.enumerate()) - before, [f.pixels for f in volume.stack.frames]
    alive = weakref.ref(volume)
    del volume
    wait_until(lambda: alive() is None and not any(thread.is_alive() for thread in threads))
    assert {pixels for pixels, _ in decoded} == set(paths[9:])


@pytest.mark.usefixtures("two_threads")
def test_a_prefetched_fault_raises_only_when_its_slice_is_asked_for(tmp_path):
    volume = volume_of(scan(), tmp_path)
    volume.frame_at(1).instance.path.unlink()
    volume.prefetch(range(6))
    assert volume.slice(0).max() > 0
    with pytest.raises(ImagingError, match="no longer"):
        volume.slice(1)


def test_the_cache_is_bounded_and_safe_from_callers(tmp_path, decoded):
    volume = Volume(stack_of(scan(), tmp_path), cache_bytes=2 * 40 * 48 * 2)
    decoded.clear()
    for index in (0, 1, 0, 2, 0, 1):
        volume.slice(index)[:] = 0
    assert len(decoded) == 4
    assert_is_body(volume)
