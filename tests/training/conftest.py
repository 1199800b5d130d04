import pytest
from typer.testing import CliRunner

from service.cli import app


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty models folder."""
    monkeypatch.setenv("HABITUS_MODELS_DIR", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture(scope="session")
def habitus():
    """Runs a command in this process, and returns what it printed."""

    def run(*arguments):
        done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.output

    return run
