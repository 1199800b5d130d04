"""A small body whose HU are known at every point, and shortcuts from series to stacks."""

import tempfile

import numpy as np

from service.analysis.selection import select
from service.analysis.settings import SelectionRules
from service.imaging.files import read_instances
from service.imaging.volume import Volume
from tests.dicom_factory import make_series, write_series

SHAPE = (40, 48)
SPACING_MM = (9.0, 8.0)


def ramp(x, y, z):
    """Different along each axis, so that any flip or shift shows, and exact under interpolation."""
    return 0.5 * x - 0.3 * y + 1.5 * z


def body(x, y, z):
    return np.where(np.hypot(x / 150, y / 120) < 1, ramp(x, y, z), -1000.0)


def points_mm(origin, orientation, shape=SHAPE, spacing_mm=SPACING_MM):
    """The x, y and z of each pixel of an image."""
    across, down = np.reshape(np.array(orientation, float), (2, 3, 1, 1))
    rows, columns = np.indices(shape)
    start = np.reshape(np.array(origin, float), (3, 1, 1))
    return start + down * rows * spacing_mm[0] + across * columns * spacing_mm[1]


def frame_points_mm(frame):
    """As `points_mm`, from a single-frame header and nothing else."""
    header = frame.dataset
    shape, spacing_mm = (header.Rows, header.Columns), np.array(header.PixelSpacing, float)
    return points_mm(header.ImagePositionPatient, header.ImageOrientationPatient, shape, spacing_mm)


def slice_points_mm(volume, index):
    origin = (*volume.origin_mm, volume.z_mm[index])
    return points_mm(origin, (1, 0, 0, 0, 1, 0), volume.shape, volume.spacing_mm)


def scan(
    z_mm=(0, 5, 10, 15, 20, 25), orientation=(1, 0, 0, 0, 1, 0), *, plus=0, centres=None, **tags
):
    """The body cut by planes that are centred on the z axis, or on `centres`."""
    middle = points_mm((0, 0, 0), orientation).mean(axis=(1, 2))
    centres = [(0, 0, z) for z in z_mm] if centres is None else centres
    origins = [centre - middle for centre in np.array(centres, float)]
    values = [body(*points_mm(origin, orientation)) + plus for origin in origins]
    return make_series(
        values, spacing_mm=SPACING_MM, origins_mm=origins, orientation=orientation, **tags
    )


def selection_of(series, tmp_path, **rules):
    instances, unreadable = read_instances(write_series(series, tempfile.mkdtemp(dir=tmp_path)))
    assert unreadable == []
    return select(instances, SelectionRules(**rules))


def stack_of(series, tmp_path):
    selection = selection_of(series, tmp_path)
    assert selection.skipped == []
    [stack] = selection.eligible
    return stack


def volume_of(series, tmp_path):
    return Volume(stack_of(series, tmp_path))


def reason_for(series, tmp_path, **rules):
    selection = selection_of(series, tmp_path, **rules)
    assert selection.eligible == []
    [skipped] = selection.skipped
    return skipped.reason


def slices(volume):
    return np.array([volume.slice(index) for index in range(len(volume.z_mm))])


def assert_is_body(volume, z_mm=(0, 5, 10, 15, 20, 25), plus=0):
    np.testing.assert_allclose(volume.z_mm, z_mm, atol=1e-4)
    assert volume.spacing_mm == SPACING_MM
    expected = [body(*slice_points_mm(volume, index)) + plus for index in range(len(z_mm))]
    np.testing.assert_allclose(slices(volume), expected, atol=0.51)
