"""A plain install, outside the checkout and without torch, analyzes a study."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder / "bin"


def wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_analyzes_a_study(data, environment, tmp_path, source):
    pip = [sys.executable, "-m", "pip", "--python", environment / "python"]
    run(*pip, "uninstall", "--yes", "habitus")
    run(*pip, "install", "--no-compile", source(tmp_path))
    assert "torch" not in run(*pip, "list")

    study = data / "series" / "chest-ct-soft"
    run(environment / "habitus", "analyze", study, "--out", "results", cwd=tmp_path)
    (result,) = tmp_path.glob("results/*/result.json")
    assert json.loads(result.read_bytes())["series"][0]["checks"]["kernel"]["estimate"] == "soft"
    assert (result.parent / "sr.dcm").exists()

    train = [environment / "habitus", "train", "builtin", "--data=.", "--corpus=.", "--out=."]
    refused = subprocess.run(train, capture_output=True, text=True, cwd=tmp_path)
    assert "`train` extra" in refused.stderr
