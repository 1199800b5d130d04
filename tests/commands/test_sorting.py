import pickle

from service.analysis.selection import select
from service.analysis.settings import SelectionRules
from service.imaging.files import Instance, read_instances
from service.offline import sorting
from tests.dicom_factory import multi_frame, write_series
from tests.imaging.phantom import scan


def test_headers_travel_to_the_worker_up_to_a_limit_and_are_not_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "_KEPT_FRAMES", 2)
    paths = write_series(scan([0, 5, 10]), tmp_path)
    studies, damaged = sorting.sort_into_studies(paths)
    (files,) = pickle.loads(pickle.dumps(studies)).values()
    assert [isinstance(one, Instance) for one in files] == [True, True, False]

    paths[0].unlink()
    instances, unreadable = read_instances(files)
    (stack,) = select(instances, SelectionRules()).eligible
    assert [frame.instance.path for frame in stack.frames] == paths
    assert not damaged and not unreadable


def test_a_header_counts_against_the_limit_once_for_each_of_its_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "_KEPT_FRAMES", 4)
    series = scan([0, 5, 10])
    paths = write_series([*multi_frame(series), *multi_frame(series)], tmp_path)
    (files,) = sorting.sort_into_studies(paths)[0].values()
    assert [isinstance(one, Instance) for one in files] == [True, False]
