from concurrent.futures import ThreadPoolExecutor

import pytest

from service.audit import export
from service.audit.options import Audit
from service.settings import Settings
from tests.audit import stand_in


@pytest.fixture
def root(tmp_path):
    (tmp_path / "archive").mkdir()
    return tmp_path / "archive"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def journal(tmp_path):
    (tmp_path / "journal").mkdir()
    return tmp_path / "journal"


@pytest.fixture
def settings():
    return Settings(retry_seconds=0.01, max_retry_seconds=0.05, max_attempts=2)


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield executor


@pytest.fixture
def no_plots(monkeypatch):
    """Plots take most of the time of a small audit, and have tests of their own."""
    monkeypatch.setattr(export, "render", lambda *_: "<!doctype html>")


@pytest.fixture
def audit(out, journal, settings, threads, no_plots):
    """Runs an audit in this process. `how` goes to `run_audit`, and the rest makes the `Audit`."""

    def run(source, how=(), **options):
        plan = Audit(**{"source": str(source), "out": out} | options)
        how = {"settings": settings, "executor": threads} | dict(how)
        return stand_in.in_place_of_the_models(journal)(plan, **how)

    return run
