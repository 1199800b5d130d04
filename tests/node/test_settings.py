"""Where settings come from, and how a fault is explained."""

import pickle
import re
from pathlib import Path

import pytest

from service.analysis.settings import AnalysisSettings, SelectionRules
from service.errors import HabitusError
from service.node import peers
from service.settings import Settings, load_settings
from tests.peers import ROOT

EXAMPLE = (ROOT / "deploy" / "habitus.toml").read_text()


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, **overrides):
        path = tmp_path / "habitus.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings(None, **overrides)

    return load


def test_a_flag_beats_a_variable_which_beats_the_file(load, monkeypatch):
    monkeypatch.setenv("HABITUS_PORT", "2")
    monkeypatch.setenv("HABITUS_WORKERS", "2")
    settings = load("port = 1\nworkers = 1\nmax_attempts = 1", port=3, workers=None)
    assert (settings.port, settings.workers, settings.max_attempts) == (3, 2, 1)
    assert pickle.loads(pickle.dumps(settings)) == settings


def test_variables_reach_into_tables_and_lists(load, monkeypatch):
    monkeypatch.setenv("HABITUS_DESTINATIONS__QC__AUTHORIZATION", "Bearer made-up")
    monkeypatch.setenv("HABITUS_ANALYSIS__MUSCULAR_FAT", "sat")
    monkeypatch.setenv("HABITUS_SEND_TO", "A@127.0.0.1:1, B@[::1]:2")
    monkeypatch.setenv("HABITUS_ALLOW", '[{"ae_title": "CT1", "address": "127.0.0.1"}]')
    settings = load(
        '[destinations.qc]\ntype = "webhook"\nurl = "http://127.0.0.1/"',
        analysis={"all_slices": True},
    )
    first, second, hook = settings.all_destinations.values()
    assert (first.ae_title, second.host, second.port) == ("A", "::1", 2)
    assert hook.authorization.get_secret_value() == "Bearer made-up"
    assert "made-up" not in repr(settings)
    assert (settings.analysis.all_slices, settings.analysis.muscular_fat) == (True, "sat")
    assert settings.allow[0].ae_title == "CT1"


def test_paths_in_a_file_start_at_the_file(tmp_path, monkeypatch):
    config = tmp_path / "node.toml"
    config.write_text('data_dir = "data"\n[destinations.out]\ntype = "folder"\npath = "~/out"')
    monkeypatch.setenv("HABITUS_CONFIG", str(config))
    settings = load_settings(None)
    assert settings.data_dir == tmp_path / "data"
    assert settings.destinations["out"].path == Path.home() / "out"


def test_only_a_folder_among_the_sources_of_audits_starts_at_the_file(tmp_path):
    sources = ["archive", "PACS@127.0.0.1:104", "http://127.0.0.1/dicom-web"]
    config = tmp_path / "node.toml"
    config.write_text(
        "".join(f'[audits.a{n}]\nout = "out"\nsource = "{one}"\n' for n, one in enumerate(sources))
    )
    folder, *remote = load_settings(config).audits.values()
    assert folder.address == tmp_path / "archive"
    assert [audit.source for audit in remote] == sources[1:]


def test_the_variable_for_the_models_folder_beats_the_file(load, monkeypatch, tmp_path):
    content = '[analysis]\nmodels_dir = "from-file"'
    monkeypatch.setenv("HABITUS_MODELS_DIR", str(tmp_path / "from-variable"))
    assert load(content).analysis.models_folder == tmp_path / "from-variable"
    monkeypatch.setenv("HABITUS_MODELS_DIR", "")
    assert load(content).analysis.models_folder == tmp_path / "from-file"


def test_a_file_saved_on_windows(load):
    assert load(EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig")) == load(EXAMPLE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("quiet_secnds = 5", "quiet_secnds: no such setting"),
        ("[analysis]\nall_slice = true", "analysis.all_slice: no such setting"),
        ('[destinations.a]\ntype = "folder"\npath = "x"\nflaged = 1', "destinations.a.flaged: no"),
        ('[destinations.a]\npath = "x"', "destinations.a: needs a type"),
        ('port = "eleven"', "port: Input should be a valid integer"),
        ("quiet_seconds = nan", "quiet_seconds"),
        ('ae_title = "MUCH TOO LONG A TITLE"', "1 to 16"),
        ('send_to = ["pacs:104"]', "is not AET@HOST:PORT"),
        ('send_to = ["A@pacs:70000"]', "is not AET@HOST:PORT"),
        ('http_names = ["https://qc.example.org"]', "host name or address alone"),
        ('[audits.a]\nsource = "in"\nout = "out"\nat = 2', "audits.a.at: write the time"),
        ('host = "0.0.0.0"', "needs an allow-list"),
        ('[[allow]]\nae_title = "CT1"', "allow.0.address: Field required"),
        (r'data_dir = "C:\Users\me"', "single quotes"),
        (r'data_dir = "D:\data"', "single quotes"),
        (r'data_dir = "C:\temp\new"', "single quotes"),
        (r"data_dir = 'data\node'", "Windows path"),
        ('data_dir = "C:/data"', "Windows path"),
        ('data_dir = ""', "data_dir: is empty"),
        ('data_dir = "~no-such-user/data"', "data_dir: "),
        ("port = 1".encode("utf-16"), "save it as UTF-8"),
        ("port = 1\nport = 2\n", "line 2"),
        ('[destinations.a]\ntype = "webhook"\nurl = "http://127.0.0.1"\ntls = {}', "https"),
    ],
)
def test_a_fault_is_named(load, content, message):
    with pytest.raises(HabitusError, match=re.escape(message)):
        load(content)


def test_a_fault_does_not_repeat_a_secret(load):
    with pytest.raises(HabitusError, match="put the login in authorization") as fault:
        load('[destinations.a]\ntype = "webhook"\nurl = "http://me:made-up@127.0.0.1"')
    assert "made-up" not in str(fault.value)


def test_a_file_that_was_asked_for_must_exist(tmp_path):
    with pytest.raises(HabitusError, match=r"Cannot read .*absent\.toml"):
        load_settings(tmp_path / "absent.toml")


def test_the_example_file_shows_every_key_and_its_true_default(load):
    switched_on = re.sub(r"(?m)^#(?=\S)", "", EXAMPLE)
    assert load(switched_on).model_dump().keys() <= set(re.findall(r"(?m)^\[*(\w+)", switched_on))
    assert len(load(switched_on).all_destinations) == 5
    defaults = re.sub(r"(?m)^.*# example$", "", switched_on.partition("# ---- Tables")[0])
    assert load(defaults) == load(EXAMPLE) == Settings()


def test_the_manual_lists_every_key():
    manual = (ROOT / "docs" / "settings.md").read_text()
    sections = [item for item in vars(peers).values() if hasattr(item, "model_fields")]
    sections += [AnalysisSettings, SelectionRules]
    keys = {key for section in (Settings, *sections) for key in section.model_fields}
    assert [key for key in keys if f"`{key}`" not in manual] == []
