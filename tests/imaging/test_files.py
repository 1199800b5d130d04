import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from pydicom import Dataset, dcmread, dcmwrite, uid
from pydicom.fileset import FileSet

from service.analysis.selection import select
from service.analysis.settings import SelectionRules
from service.imaging import files, pixels
from service.imaging.files import Problem, find_files, read_instance, read_instances
from service.imaging.volume import Volume
from tests.dicom_factory import edited, multi_frame, transcoded, write_series
from tests.imaging.phantom import assert_is_body, scan

# pydicom objects to writing the malformed values that these tests read.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_disc_with_nested_folders_strays_and_two_studies(tmp_path):
    disc = FileSet()
    for dataset in scan([0], StudyID="1") + scan([0], StudyID="2", StudyInstanceUID="2.25.9"):
        disc.add(dataset)
    disc.write(tmp_path)
    (tmp_path / "README.txt").write_text("Patient disc\n" * 50)
    (tmp_path / "empty").touch()
    (tmp_path / "PT000000" / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")

    instances, unreadable = read_instances(find_files([tmp_path, tmp_path / "PT000000"]))

    assert [instance.study_uid for instance in instances] == ["2.25.1", "2.25.9"]
    assert all("PixelData" not in instance.dataset for instance in instances)
    assert {each.path.name: each.problem for each in unreadable if each.stray} == {
        "DICOMDIR": Problem.DICOMDIR,
        "README.txt": Problem.NOT_DICOM,
        "empty": Problem.NOT_DICOM,
        "pipe": Problem.NOT_DICOM,
    }


def test_a_missing_path_is_reported(tmp_path):
    _, [missing] = read_instances(find_files([tmp_path / "nowhere"]))
    assert not missing.stray
    assert missing.reason == "The file cannot be read: No such file or directory"


@pytest.mark.parametrize("implicit", [True, False])
def test_files_without_preamble_or_meta(tmp_path, implicit):
    for index, dataset in enumerate(scan()):
        del dataset.file_meta
        dcmwrite(tmp_path / str(index), dataset, implicit_vr=implicit, little_endian=True)
    instances, _ = read_instances(find_files([tmp_path]))
    assert_is_body(Volume(select(instances, SelectionRules()).eligible[0]))


@pytest.mark.parametrize("value", [None, b"", b"../../up", b"..", b"1..2", b"1.2.x", b"1" * 66])
def test_a_study_uid_that_is_no_safe_name_makes_the_file_unreadable(tmp_path, value):
    paths = write_series(edited(scan([0]), StudyInstanceUID=value), tmp_path)
    instances, [damaged] = read_instances(paths)
    assert instances == []
    assert damaged.problem is Problem.DAMAGED
    assert "StudyInstanceUID" in damaged.reason


def test_a_uid_with_leading_zeros_is_kept(tmp_path):
    [path] = write_series(edited(scan([0]), StudyInstanceUID=b"1.02.3"), tmp_path)
    assert read_instance(path).study_uid == "1.02.3"


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.JPEGLSLossless, uid.DeflatedExplicitVRLittleEndian]
)
def test_a_file_cut_anywhere_never_passes_for_whole(tmp_path, syntax):
    [dataset] = transcoded(scan([0]), syntax)
    [path] = write_series([dataset], tmp_path)
    whole = path.read_bytes()
    for length in range(132, len(whole) - 8, 7):
        path.write_bytes(whole[:length])
        instances, unreadable = read_instances([path])
        assert [each.problem for each in unreadable] in ([], [Problem.DAMAGED])
        for instance in instances:
            assert instance.series_uid == dataset.SeriesInstanceUID
            assert isinstance(instance.pixels, str)


@pytest.mark.parametrize("form", [list, multi_frame])
def test_a_garbled_header_ends_as_a_stack_or_a_reason(tmp_path, form):
    series = form(scan([0, 5], SeriesInstanceUID="2.25.4"))
    paths = write_series(edited(series, SOPInstanceUID=lambda index: f"2.25.1{index}"), tmp_path)
    whole = paths[0].read_bytes()
    header_end = whole.index(b"\xe0\x7f\x10\x00") + 12
    chance = random.Random(0)
    for _ in range(200):
        garbled = bytearray(whole)
        for _ in range(3):
            garbled[chance.randrange(132, header_end)] = chance.randrange(256)
        paths[0].write_bytes(garbled)
        instances, unreadable = read_instances(paths)
        selection = select(instances, SelectionRules())
        assert len(instances) + len(unreadable) == len(paths)
        assert sorted(each.series_uid for each in selection.eligible + selection.skipped) == sorted(
            {instance.series_uid for instance in instances}
        )


def test_a_truncated_slice_leaves_a_noted_gap(tmp_path):
    paths = write_series(scan(), tmp_path)
    paths[4].write_bytes(paths[4].read_bytes()[:-100])
    [stack] = select(read_instances(paths)[0], SelectionRules()).eligible
    assert stack.notes == (
        "1 image left out: the pixel data is cut short",
        "Slices are missing in a gap of 10.0 mm",
    )
    assert Volume(stack).gaps == [(15, 25)]


def test_a_deflated_file_is_not_inflated_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(pixels, "MAX_INFLATED_BYTES", 2000)
    paths = write_series(transcoded(scan([0]), uid.DeflatedExplicitVRLittleEndian), tmp_path)
    _, [refused] = read_instances(paths)
    assert "deflated file holds more than" in refused.reason


def test_headers_of_an_oversized_study_are_not_all_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_STUDY_FRAMES", 3)
    monkeypatch.setattr("service.analysis.selection.MAX_STUDY_FRAMES", 3)
    instances, unreadable = read_instances(write_series(scan(), tmp_path))
    assert (len(instances), len(unreadable)) == (4, 2)
    selection = select(instances, SelectionRules())
    assert [each.reason for each in selection.skipped] == [files.STUDY_TOO_LARGE]


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        (["", "ISO 2022 IR 87"], "山田^太郎"),
        (["", "ISO 2022 IR 149"], "홍^길동"),
        ("ISO_IR 144", "Иванов^Пётр"),
        ("ISO_IR 100", "Müller^Jürgen"),
    ],
)
def test_text_is_decoded_with_its_character_set(tmp_path, character_set, name):
    series = scan([0], SpecificCharacterSet=character_set, PatientName=name, SeriesDescription=name)
    [stack] = select(read_instances(write_series(series, tmp_path))[0], SelectionRules()).eligible
    assert stack.description == name
    assert stack.frames[0].dataset.PatientName == name


def test_headers_read_in_a_row_equal_those_that_pydicom_reads_alone(tmp_path):
    """The same bytes mean other things under another character set or transfer syntax."""
    series = []
    for syntax in uid.UncompressedTransferSyntaxes:
        for character_set, name in (
            ("ISO_IR 100", "Ðà"),
            ("ISO_IR 144", "\u0430\u0440"),
            ("ISO_IR 144", "Ж"),
        ):
            item = Dataset()
            item.CodeMeaning = name
            one = scan([0], SpecificCharacterSet=character_set, PatientName=name)
            one[0].ProcedureCodeSequence = [item]
            one[0]["ProcedureCodeSequence"].is_undefined_length = True
            series += transcoded(one, syntax)
    paths = write_series(series, tmp_path)
    for instance, path in zip(read_instances(paths)[0], paths, strict=True):
        alone = dcmread(path, stop_before_pixels=True)
        assert instance.dataset.to_json_dict() == alone.to_json_dict()


def test_implicit_vr_under_an_explicit_transfer_syntax(tmp_path):
    for index, dataset in enumerate(scan()):
        dataset.preamble = bytes(128)
        path = tmp_path / str(index)
        dcmwrite(path, dataset, implicit_vr=True, little_endian=True, force_encoding=True)
    instances, _ = read_instances(find_files([tmp_path]))
    assert_is_body(Volume(select(instances, SelectionRules()).eligible[0]))


def test_no_header_value_reaches_logs_or_stderr(tmp_path):
    series = scan(
        PatientID=b"SECRET" * 20, SeriesDescription=b"SECRET" * 20, SeriesNumber=b"SECRET"
    )
    for path in write_series(edited(series, SpecificCharacterSet="ISO_IR 100"), tmp_path):
        path.write_bytes(path.read_bytes().replace(b"ISO_IR 100", b"SECRET_100"))
    script = (
        "from service.imaging import files, stacks\n"
        "import logging, pathlib, sys; logging.basicConfig(level=logging.DEBUG)\n"
        "found = files.find_files([pathlib.Path(sys.argv[1])])\n"
        "stack = stacks.build_stack(files.read_instances(found)[0])\n"
        "print(len(stack.load()), len(str(stack.frames[0].dataset)) > 0)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
    )
    assert (done.stdout, done.stderr) == ("6 True\n", "")
