import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from service.node.node import Node
from service.settings import Settings
from tests import peers
from tests.node import stand_in


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith("HABITUS_")]:
        if name not in ("HABITUS_TEST_DATA", "HABITUS_MODELS_DIR"):
            monkeypatch.delenv(name)


@pytest.fixture
def run_node(tmp_path):
    """Runs a node in this process. It analyzes in threads unless `processes` is set."""

    @contextmanager
    def run(analyze=stand_in.analyze, processes=False, warm_up=None, **values):
        quick = {"port": 0, "quiet_seconds": 0, "retry_seconds": 0.05, "max_retry_seconds": 0.2}
        settings = Settings(**{"data_dir": tmp_path / "data", "min_free_mb": 1, **quick, **values})
        with (
            ThreadPoolExecutor() as threads,
            Node(settings, analyze, warm_up, None if processes else threads) as node,
        ):
            yield node

    return run


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    with peers.postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    return request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None


@pytest.fixture
def habitus(monkeypatch, capsys):
    """Runs the command in this process, and returns its exit code and output."""
    from service.cli import main

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["habitus", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=exit_.value.code, out=out, err=err)

    return run
