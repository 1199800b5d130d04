"""The unit, as systemd reads it. It is not started."""

import re
import subprocess
import sys
from pathlib import Path

from service.settings import Settings
from tests.peers import ROOT, tool

UNIT = ROOT / "deploy" / "habitus.service"


def analyze(*arguments):
    return subprocess.run([tool("systemd-analyze"), *arguments], capture_output=True, text=True)


def test_systemd_finds_no_fault(tmp_path):
    """`verify` wants the program to exist, so this copy points at the one under test."""
    copy = tmp_path / UNIT.name
    copy.write_text(UNIT.read_text().replace("/opt/habitus/bin", str(Path(sys.executable).parent)))
    verified = analyze("verify", "--recursive-errors=no", copy)
    assert verified.returncode == 0 and UNIT.name not in verified.stderr, verified.stderr


def test_its_exposure_is_low():
    rated = analyze("security", "--offline=true", "--threshold=20", UNIT)
    assert rated.returncode == 0, rated.stdout + rated.stderr


def test_a_stop_leaves_time_to_drain():
    [seconds] = re.findall(r"TimeoutStopSec=(\d+)", UNIT.read_text())
    assert int(seconds) > Settings().drain_seconds
