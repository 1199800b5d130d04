"""Audits of a folder tree."""

import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from dicom_sr import Model
from service.analysis.settings import AnalysisSettings
from service.audit.options import Audit
from service.audit.run import count_studies
from service.audit.sources import tree
from service.audit.store import open_store
from service.errors import HabitusError
from tests.audit import stand_in
from tests.audit.archive import LOCALIZER, read_csv, series, studies, table, write
from tests.audit.stand_in import analyzed
from tests.dicom_factory import write_series
from tests.node.images import make_uid


def test_each_series_is_a_row(audit, root, out):
    write(root, "a", PatientWeight=176, EthnicGroup="Māori", SpecificCharacterSet="ISO_IR 192")
    write(root, "a", "scout", **LOCALIZER)
    write(root, "b", PatientWeight=None)
    (root / "README.txt").write_text("Not an image")

    summary = audit(root)

    assert (summary.studies, summary.flagged, summary.failed) == (2, 1, 0)
    rows = {(row["patient_id"], row["series_description"]): row for row in table(out)}
    heavy, scout, blank = rows["PAT-a", "axial"], rows["PAT-a", "scout"], rows["PAT-b", "axial"]
    assert len(rows) == 3
    assert (heavy["weight_verdict"], heavy["weight_header_kg"]) == ("implausible", 176)
    assert (heavy["ethnic_group"], heavy["folder"]) == ("Māori", "a/axial")
    assert (heavy["l3_muscle_area_cm2"], heavy["l3_smi_cm2_m2"]) == (30.1, None)
    assert (scout["status"], scout["reason"]) == ("skipped", "A localizer")
    assert (blank["weight_verdict"], blank["weight_header_kg"]) == ("missing", None)
    as_text = [{k: "" if v is None else str(v) for k, v in row.items()} for row in table(out)]
    assert read_csv(out / "series.csv") == as_text
    assert not (out / "unfinished").exists()


def test_the_papers_tables_have_its_columns_and_units(audit, root, out):
    write(root, "a", slices=3)
    audit(root)
    assert (out / "body_composition_2d.csv").read_text().splitlines() == [
        "filename,muscle_area_mm2,muscle_density_hu,sfat_area_mm2,vfat_area_mm2,mfat_area_mm2,"
        "total_fat_area_mm2,body_area_mm2",
        f"{make_uid('a', 'axial')},3010.0,-4.0,2000.0,1000.0,150.0,3150.0,6400.0",
    ]
    assert (out / "body_composition_3d.csv").read_text().splitlines() == [
        "filename,muscle_volume_mm3,muscle_density_hu,sfat_volume_mm3,vfat_volume_mm3,"
        "mfat_volume_mm3,total_fat_volume_mm3,body_volume_mm3,body_height_mm",
        f"{make_uid('a', 'axial')},30100.0,,,,,,96000.0,15.0",
    ]


def test_studies_are_grouped_by_header_whatever_the_layout(audit, root, out, monkeypatch):
    monkeypatch.setattr(tree, "CHUNK_FILES", 3)
    first, second = series("a", slices=6), series("b", slices=4)
    write_series([*first[:3], *second], root)
    write_series(first[3:], root / "deep" / os.fsdecode(b"caf\xe9"))
    (root / "deep" / "circle").symlink_to(root)

    audit(root, out=root / "audit")
    audit(root, out=root / "audit")

    assert [row["notes"] for row in table(root / "audit")] == ["6 images", "4 images"]


def test_a_bad_study_is_a_row_with_a_reason(audit, root, out, journal):
    write(root, "good")
    write(root, "bad", StudyDescription="refuse")
    for path in write(root, "cut"):
        path.write_bytes(path.read_bytes()[:400])

    summary = audit(root)

    assert (summary.studies, summary.failed) == (3, 2)
    failed = {row["folder"]: row["reason"] for row in table(out) if row["status"] == "failed"}
    assert failed["bad/axial"] == "Not today"
    assert failed["cut/axial"].startswith("2 file(s): The header has no StudyInstanceUID")
    audit(root)
    assert analyzed(journal) == ["bad", "good"]
    audit(root, {"retry_failed": True})
    assert analyzed(journal) == ["bad", "bad", "good"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "abcd"),
        ({"first_day": "2024-02-01"}, "bc"),
        ({"first_day": "20240131", "last_day": "2024/2/1"}, "ab"),
        ({"modalities": ["mr"]}, "c"),
        ({"stations": ["ct2"]}, "b"),
        ({"last_day": "2020-01-01"}, ""),
    ],
)
def test_filters(audit, root, out, settings, threads, options, expected):
    write(root, "a", StudyDate="20240131")
    write(root, "b", StudyDate="20240201", StationName="CT2")
    write(root, "c", StudyDate="20240202", Modality="MR")
    write(root, "d", StudyDate=None, StationName=None)
    write(root, "e", Modality="US")

    count = count_studies(Audit(source=str(root), out=out, **options), settings, executor=threads)
    assert (count.studies, count.images) == (len(expected), 2 * len(expected))
    assert not out.exists()
    audit(root, **options)
    assert studies(out) == list(expected)


def test_a_list_chooses_studies_and_names_what_is_absent(audit, root, out, tmp_path):
    for study in "abc":
        write(root, study)
    (tmp_path / "list.csv").write_text(f"ACC-a\n=ACC-z\n{make_uid('c')}\n")
    audit(root, study_list=tmp_path / "list.csv")
    assert studies(out) == ["a", "c"]
    assert read_csv(out / "not_found.csv") == [{"line": "2", "identifier": "'=ACC-z"}]


def test_a_sample_follows_its_seed_and_can_grow(audit, root, out, journal):
    for study in range(12):
        write(root, study)
    audit(root, sample=3)
    few = studies(out)
    audit(root, sample=6)
    more = studies(out)
    assert len(few) == 3 and len(more) == 6 and set(few) < set(more)
    assert analyzed(journal) == more
    audit(root, sample=6, seed=1)
    assert len(studies(out)) == 6 and studies(out) != more


def test_only_new_and_changed_studies_are_analyzed_again(audit, root, out, journal):
    for study in "abc":
        write(root, study)
    audit(root)
    write(root, "b", "late")
    write(root, "d")
    shutil.rmtree(root / "c")
    audit(root)
    assert analyzed(journal) == list("abbcd")
    assert studies(out) == list("abd") and len(table(out)) == 4


def test_a_report_on_an_unfinished_audit_analyzes_nothing(audit, root, out, journal):
    for study in "abc":
        write(root, study)
    audit(root, sample=1)
    summary = audit(root, {"report_only": True})
    assert (summary.studies, summary.pending, len(analyzed(journal))) == (1, 2, 1)


def test_the_rate_is_limited(audit, root, journal):
    for study in "abcd":
        write(root, study)
    started = time.monotonic()
    audit(root, studies_per_hour=3600 / 0.4)
    assert time.monotonic() - started >= 3 * 0.4
    assert len(analyzed(journal)) == 4


def test_pseudonyms_leave_no_identifier_in_the_folder(audit, root, out, tmp_path):
    write(root, "Quilliam", "Quilliam's scan", StudyDate="20240317")
    write(root, "second", PatientID="PAT-Quilliam")
    key, wanted = tmp_path / "key", tmp_path / "list.csv"
    key.write_text("0123456789abcdef")
    wanted.write_text("ACC-Quilliam\nACC-second\nACC-Quilliam-absent")

    audit(root, pseudonym_key=key, study_list=wanted)

    content = b"".join(path.read_bytes() for path in out.rglob("*"))
    for secret in ("Quilliam", make_uid("Quilliam"), make_uid("second", "axial"), "03-17"):
        assert secret.encode() not in content
        assert secret not in str(table(out))
    first, second = table(out)
    assert first["patient_id"] == second["patient_id"] and first["study_uid"] != second["study_uid"]
    assert second["study_month"] == "2024-03"

    key.write_bytes(b"\xef\xbb\xbf0123456789abcdef\r\n")
    audit(root, pseudonym_key=key, out=tmp_path / "again")
    assert table(tmp_path / "again") == table(out)
    key.write_text("another key, as long")
    audit(root, pseudonym_key=key, out=tmp_path / "other")
    assert table(tmp_path / "other")[0]["patient_id"] != first["patient_id"]
    with pytest.raises(HabitusError, match=r"differs in its .*pseudonym key"):
        audit(root, pseudonym_key=key)


def test_results_of_different_audits_are_never_mixed(audit, root, out, tmp_path, settings):
    write(root, "a")
    audit(root)
    before = table(out)
    with pytest.raises(HabitusError, match="differs in its source"):
        audit(root / "a")
    other = settings.model_copy(update={"analysis": AnalysisSettings(muscular_fat="sat")})
    with pytest.raises(HabitusError, match="differs in its analysis settings"):
        audit(root, {"settings": other})
    assert table(out) == before


def test_rows_of_different_models_are_never_mixed(audit, root, out, monkeypatch):
    write(root, "a")
    audit(root)
    before = table(out)
    write(root, "b")
    with monkeypatch.context() as patch:
        patch.setattr(stand_in, "MODEL", Model("stand-in", "2"))
        with pytest.raises(HabitusError, match=r"models .no longer stand-in 1; now stand-in 2"):
            audit(root)
        audit(root, {"report_only": True})
    assert table(out) == before
    assert audit(root).studies == 2


def test_one_audit_at_a_time_has_the_folder(audit, root, out):
    audit(root)
    with open_store(out / "audit.sqlite"), pytest.raises(HabitusError, match="Another audit"):
        audit(root)


def test_a_worker_that_cannot_start_fails_no_study(audit, root, out):
    from service.workers import WorkerError

    def broken():
        raise WorkerError("No models")

    write(root, "a")
    with pytest.raises(HabitusError, match="A worker cannot start: No models"):
        audit(root, {"warm_up": broken})
    assert audit(root).failed == 0


def test_an_audit_in_format_1_goes_on(audit, root, out, journal):
    """`format-1.sql` is a dump of a real audit of this one study. It must never be changed."""
    write(root, "a", PatientWeight=176)
    [[part]] = tree.read_chunks(list(tree.walk(root, skip=out)))
    out.mkdir()
    with closing(sqlite3.connect(out / "audit.sqlite")) as db, db:
        db.executescript(Path(__file__).with_name("format-1.sql").read_text())
        # These two follow from where and when the files were written.
        db.execute("UPDATE about SET value = ? WHERE name = 'source'", [f'"{root.resolve()}"'])
        db.execute("UPDATE studies SET version = ?", [part.version])
    write(root, "b")

    assert audit(root).flagged == 1
    assert analyzed(journal) == ["b"]
    assert [row["weight_header_kg"] for row in table(out)] == [176, 80]


def test_a_newer_format_is_refused(audit, root, out):
    audit(root)
    with closing(sqlite3.connect(out / "audit.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(HabitusError, match="format 99, which needs a newer Habitus"):
        audit(root)
