import os
from functools import partial

from rich.progress import Progress

from service.analysis import in_worker
from service.offline.batch import analyze_files
from service.settings import Settings


def die_once(marker):
    if not marker.exists():
        marker.touch()
        os._exit(1)


def test_a_worker_that_dies_as_it_starts_costs_no_study(data, tmp_path, monkeypatch):
    monkeypatch.setattr(in_worker, "warm_up", partial(die_once, tmp_path / "died"))
    files = sorted((data / "series" / "chest-ct-soft").iterdir())[:2]
    (outcome,) = analyze_files(files, tmp_path / "out", Settings(), Progress(disable=True))
    assert (tmp_path / "died").exists()
    assert outcome.fault is None
    assert outcome.result.series
