import json
import shutil

from pydicom import dcmread

from tests.commands.running import habitus
from tests.dicom_factory import edited, read_series, write_series


def test_an_untidy_folder_with_two_studies(data, tmp_path):
    chest = edited(
        read_series(data / "series" / "chest-ct-soft"), SeriesDescription="[red]a\x1b[2J"
    )
    files = write_series(chest, tmp_path / "in" / "chest")
    shutil.copytree(data / "series" / "abdomen-mr", tmp_path / "in" / "mr")
    (tmp_path / "in" / "notes.txt").write_text("not DICOM")
    (tmp_path / "in" / "chest" / "cut").write_bytes(files[0].read_bytes()[:400])

    out = tmp_path / "in" / "results"
    done = habitus("analyze", tmp_path / "in", "--out", out, status=1)
    assert "cut: " in done.stderr
    assert "notes.txt" not in done.stderr
    assert "[red]a" in done.stdout
    assert "\x1b" not in done.stdout
    assert len(list(out.iterdir())) == 2
    folder = out / chest[0].StudyInstanceUID
    first = (folder / "result.json").read_bytes(), dcmread(folder / "sr.dcm").SOPInstanceUID
    assert "1 file(s) left out" in json.loads(first[0])["notes"][0]

    # Its own results now lie among the input, and change nothing.
    habitus("analyze", tmp_path / "in" / "chest", folder, "--out", out, status=1)
    assert first == (
        (folder / "result.json").read_bytes(),
        dcmread(folder / "sr.dcm").SOPInstanceUID,
    )


def test_all_slices_segments_a_chest(data, tmp_path):
    habitus("analyze", data / "series" / "chest-ct-soft", "--out", tmp_path, "--all-slices")
    (seg,) = tmp_path.glob("*/seg.dcm")
    frames = dcmread(seg).PerFrameFunctionalGroupsSequence
    assert len({one.PlanePositionSequence[0].ImagePositionPatient[2] for one in frames}) == 30


def test_no_study_is_an_error(tmp_path):
    assert "No DICOM study" in habitus("analyze", tmp_path, "--out", tmp_path, status=2).stderr
    assert "exist" in habitus("analyze", tmp_path / "typo", "--out", tmp_path, status=2).stderr
