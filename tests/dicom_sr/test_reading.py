"""Getting results out again: `habitus read`, and the example that queries a PACS."""

import csv
import io
import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
import typer
from pydicom.data import get_testdata_file
from typer.testing import CliRunner

from dicom_sr import Provenance, build_sr, from_json
from service.cli.read import read
from service.errors import HabitusError
from tests.dicom_sr.samples import (
    SERIES_UID,
    STUDY_UID,
    build_all,
    classic_frames,
    header,
    save,
    study_result,
)
from tests.dicom_sr.test_codes import PAGE
from tests.peers import LOOPBACK, Orthanc

FORMULA = '=HYPERLINK("x")'


def run(*arguments):
    app = typer.Typer()
    app.command()(read)
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The three objects of one study, the report of a second, and a file that is not DICOM."""
    folder = tmp_path_factory.mktemp("objects")
    for dataset in build_all(classic_frames()).values():
        save(dataset, folder)
    (folder / "notes.txt").write_text("Exported on Monday")
    series = replace(study_result().series[0], description="腹部", checks={}, composition=None)
    result = replace(study_result("2.25.101"), series=(series,))
    sources = {SERIES_UID: [header(PatientID=FORMULA)]}
    build_sr(result, sources, Provenance("cd34", "1.2.3")).save_as(folder / "second")
    return folder


def test_one_report_prints_as_its_result_json(folder):
    done = run(folder / "SR.dcm")
    assert (done.exit_code, done.stderr) == (0, "")
    assert from_json(done.stdout) == study_result()


def test_a_folder_prints_a_line_for_each_report(folder):
    done = run(folder)
    assert (done.exit_code, done.stderr) == (0, "")
    assert [json.loads(line)["study_uid"] for line in done.stdout.splitlines()] == [
        STUDY_UID,
        "2.25.101",
    ]


def test_csv_has_a_row_for_each_series_and_text_stays_text(folder):
    printed = run(folder, "--format", "csv").stdout_bytes
    assert printed.startswith("\ufeff".encode())
    analyzed, skipped, second = csv.DictReader(io.StringIO(printed.decode("utf-8-sig")))
    expected = {
        "patient_id": "MRN4711",
        "study_date": "2024-02-29",
        "series_uid": SERIES_UID,
        "series_number": "3",
        "modality": "CT",
        "weight_verdict": "implausible",
        "l3_z_mm": "-412.5",
        "l3_muscle_area_cm2": "151.2",
        "t12_l4_sat_volume_cm3": "",
        "scanner_make": "",
    }
    assert {column: analyzed[column] for column in expected} == expected
    assert (skipped["status"], skipped["reason"]) == ("skipped", "A localizer")
    assert (second["patient_id"], second["series_description"]) == (f"'{FORMULA}", "腹部")


def test_a_bad_file_is_named_and_the_rest_still_printed(folder, tmp_path):
    (tmp_path / "cut").write_bytes((folder / "SR.dcm").read_bytes()[:-500])
    done = run(tmp_path, folder / "SEG.dcm", folder / "notes.txt", folder / "SR.dcm")
    assert done.exit_code == 1
    assert from_json(done.stdout) == study_result()
    assert done.stderr.splitlines() == [
        f"{tmp_path / 'cut'}: The report's content tree is damaged or cut short",
        f"{folder / 'SEG.dcm'}: This is not a structured report that Habitus wrote",
        f"{folder / 'notes.txt'}: Not a DICOM file",
    ]


def test_a_folder_without_reports_is_an_error(tmp_path):
    done = run(tmp_path, "--format", "csv")
    assert isinstance(done.exception, HabitusError)
    assert done.stdout == ""


def test_the_command_loads_no_model(folder):
    script = (
        "import pathlib, sys; from service.cli.read import Format, read\n"
        "read([pathlib.Path(sys.argv[1])], Format.CSV)\n"
        "assert not {'torch', 'openvino'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, check=True)
    assert len(done.stdout.splitlines()) == 4


def test_the_example_on_the_page_pulls_our_reports_from_a_pacs(folder, tmp_path):
    [example] = re.findall(r"```python\n(import sys\n.*?)```", PAGE, re.DOTALL)
    foreign = get_testdata_file("reportsi.dcm", download=False)
    with Orthanc(tmp_path, dicomweb=True) as pacs:
        pacs.upload(*folder.glob("*.dcm"), folder / "second", foreign)
        printed = subprocess.check_output(
            [sys.executable, "-c", example, f"{pacs.url}/dicom-web"],
            env={"NO_PROXY": LOOPBACK},
            text=True,
        )
    assert sorted(printed.splitlines()) == [f"{STUDY_UID} to review", "2.25.101 no flag"]
