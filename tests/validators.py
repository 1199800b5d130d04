"""Other people's DICOM validators, as assertions."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pydicom
import pytest


def run_tool(name, *arguments):
    """Run a program from the environment or the PATH. CI fails without it; elsewhere tests skip."""
    program = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return subprocess.run(
        [program, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=300,
        check=False,
    )


def assert_valid(path):
    """dciodvfy and DCMTK find no error in the file: dsrdump for an SR, dcmdump for an image.

    dciodvfy can exit with 0 after reporting errors, so the output decides as well.
    """
    is_sr = pydicom.dcmread(path, specific_tags=["Modality"]).Modality == "SR"
    for tool, error in (
        ("dciodvfy", r"^.*\b(?:Error|Abort) - .*$"),
        ("dsrdump" if is_sr else "dcmdump", r"^[EF]: .*$"),
    ):
        done = run_tool(tool, path)
        errors = re.findall(error, done.stdout, re.MULTILINE)
        assert not errors, f"{tool}:\n" + "\n".join(dict.fromkeys(errors))
        assert done.returncode == 0, f"{tool}:\n{done.stdout}"


def read_with_dcmqi(sr_path, folder):
    """An SR's numbers with their units, and its classes, by finding, site and concept."""
    output = folder / "sr.json"
    run_tool("tid1500reader", "--inputDICOM", sr_path, "--outputMetadata", output)
    numbers, classes = {}, {}
    for group in json.loads(output.read_bytes().decode(errors="replace"))["Measurements"]:
        key = (group["Finding"]["CodeValue"], group.get("FindingSite", {}).get("CodeValue"))
        for item in group.get("measurementItems") or ():
            value = (float(item["value"]), item["units"]["CodeValue"])
            numbers[*key, item["quantity"]["CodeValue"]] = value
        for item in group.get("qualitativeEvaluations", ()):
            classes[*key, item["conceptCode"]["CodeValue"]] = item["conceptValue"]
    return numbers, classes
