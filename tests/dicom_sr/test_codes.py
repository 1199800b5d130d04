import re
import subprocess
import sys
from pathlib import Path

from pydicom.sr._concepts_dict import concepts

from dicom_sr import CHECKS, codes
from dicom_sr.code_table import all_codes, code_table
from tests.dicom_sr.samples import build_all, classic_frames, save

PAGE = (Path(__file__).parents[2] / "docs" / "reading-results.md").read_text(encoding="utf-8")


def test_the_checks_are_the_published_ones():
    assert list(CHECKS) == [
        "weight",
        "height",
        "age",
        "sex",
        "kernel",
        "contrast",
        "manufacturer",
        "kvp",
        "tube_current",
        "post_injection_time",
        "mr_sequence",
        "coverage",
        "noise",
        "kernel_code",
    ]
    assert all(kind.unit in codes.UNITS for kind in CHECKS.values() if kind.numeric)
    assert all(f"| `{name}` |" in PAGE for name in CHECKS)


def test_private_codes_are_distinct_and_fit_their_attributes():
    private = [code for code in all_codes() if code.scheme_designator == codes.SCHEME]
    assert len(private) == len(set(private))
    assert all(len(code.value) <= 16 and len(code.meaning) <= 64 for code in private)


def test_dicom_codes_mean_what_pydicom_says():
    known = {
        value: meaning
        for entry in concepts["DCM"].values()
        for value, (meaning, _) in entry.items()
    }
    for code in all_codes():
        if code.scheme_designator == "DCM":
            assert code.meaning.lower() == known[code.value].lower()


def test_the_page_lists_the_private_codes():
    assert code_table() + "\n" in PAGE, "paste in the output of `python -m dicom_sr.code_table`"


def test_the_example_on_the_page_runs_without_a_network_runtime(tmp_path):
    save(build_all(classic_frames())["sr"], tmp_path).rename(tmp_path / "sr.dcm")
    example, output = re.search(
        r"```python\n(.*?)```\s+```text\n(.*?)```", PAGE, re.DOTALL
    ).groups()
    guard = "import sys\nassert not {'torch', 'openvino', 'pydantic'} & set(sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", example + guard],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout == output
