"""Audits that are killed, paused and scheduled, and archives that go away."""

import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, datetime, timedelta

import pytest
from apscheduler.schedulers.background import BackgroundScheduler
from structlog.testing import capture_logs

from service.audit import pace, run
from service.audit.options import Audit, ScheduledAudit
from service.audit.pace import Pace, StoppedError
from service.audit.pump import pump
from service.audit.schedule import add_audit, due
from service.audit.sources import web
from service.errors import HabitusError
from service.node.delivery.transport import BusyError
from tests.audit import stand_in
from tests.audit.archive import studies, table, write
from tests.audit.stand_in import analyzed
from tests.audit.test_orthanc import Pacs
from tests.node.images import make_uid
from tests.peers import DEADLINE_SECONDS, ROOT, wait_until

# The third of the studies a to f in the order of seed 0.
HELD = "c"


@contextmanager
def command(journal, *arguments):
    line = [sys.executable, "-m", "tests.audit.stand_in", journal, "audit", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(list(map(str, line)), cwd=ROOT, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    output, _ = process.communicate(timeout=DEADLINE_SECONDS * 2)
    return process.returncode, output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_audit_goes_on_where_it_was_stopped(audit, root, out, journal, number):
    for study in "abcdef":
        write(root, study, StudyDescription="hold" if study == HELD else None)
    with command(journal, root, "--out", out, "--workers", 1) as process:
        wait_until(lambda: HELD in analyzed(journal) or process.poll() is not None)
        process.send_signal(number)
        code, output = finish(process)
    assert code == (130 if number == signal.SIGINT else -number), output
    assert 1 < len(analyzed(journal)) < 6 and not (out / "series.csv").exists()

    (journal / "go").touch()
    audit(root)
    assert studies(out) == list("abcdef")
    assert analyzed(journal) == sorted(f"abcdef{HELD}")


def test_a_study_that_kills_its_worker_is_a_row(root, out, journal, tmp_path):
    write(root, "good")
    write(root, "crash", StudyDescription="crash")
    (tmp_path / "habitus.toml").write_text("max_attempts = 1")
    options = ["--out", out, "--workers", 1, "--config", tmp_path / "habitus.toml"]
    with command(journal, root, *options) as process:
        code, output = finish(process)
    assert code == 0 and "Studies: 2\nWith an implausible header: 0\nWith a failure: 1" in output
    assert [row["reason"] for row in table(out)] == ["The worker process died (exit code 3)", None]
    assert "PAT-" not in output and "Habitus audit" in (out / "report.html").read_text()


def test_the_real_models_stay_in_the_worker(data, root, out):
    """The command as it is installed, on a real scan."""
    (root / "scan").symlink_to(data / "series" / "abdomen-ct")
    script = (
        "import atexit, sys; from service.cli import main; "
        "atexit.register(lambda: print({'openvino', 'torch', 'dask'} & set(sys.modules))); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "audit", root, "--out", out, "--workers", "1"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS * 3,
    )
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["set()"]), done.stderr
    [row] = table(out)
    tissues = sum(row[f"l3_{name}_area_cm2"] for name in ("muscle", "sat", "vat"))
    assert 300 < tissues < row["l3_body_area_cm2"]


def test_could_not_run_is_an_error(audit, root, tmp_path):
    with pytest.raises(HabitusError, match=r"Cannot list .*absent: No such file"):
        audit(root / "absent")
    (tmp_path / "file").touch()
    with pytest.raises(HabitusError, match=r"Cannot write to .*file"):
        audit(root, out=tmp_path / "file")
    with pytest.raises(HabitusError, match="needs a folder of its own"):
        audit(root, out=root)
    assert not any(root.iterdir())
    (tmp_path / "unfinished").mkdir()
    with pytest.raises(HabitusError, match="unfinished is not an audit's"):
        audit(root, out=tmp_path)


def test_nothing_is_touched_during_excluded_hours(audit, root, journal, monkeypatch):
    class Clock(datetime):
        hour_now = 8

        @classmethod
        def now(cls):
            return datetime(2024, 1, 5, cls.hour_now)

    monkeypatch.setattr(pace, "datetime", Clock)
    write(root, "a")
    stop = threading.Event()
    with capture_logs() as logs, ThreadPoolExecutor(1) as background:
        running = background.submit(audit, root, {"stop": stop}, exclude_hours=["Mon-Fri 7-19"])
        try:
            wait_until(lambda: logs)
            assert (logs[0]["until"], analyzed(journal)) == ("Fri 19:00", [])
            Clock.hour_now = 19
            assert running.result(DEADLINE_SECONDS).studies == 1
        finally:
            stop.set()


def test_no_more_tasks_are_in_flight_than_there_are_slots(threads):
    flying, most, settled = set(), [], []

    def submit(attempt):
        flying.add(attempt.item)
        most.append(len(flying))
        return threads.submit(int)

    def settle(attempt, _):
        flying.remove(attempt.item)
        if attempt.item % 10 == 0 and attempt.number == 1:
            return attempt.next(0)
        return settled.append(attempt.item)

    stop = threading.Event()
    limits = {"slots": lambda: 3, "may_start": lambda: True}
    limits["pace"] = Pace(Audit(source="a", out="b"), stop, print)
    pump(range(100), submit, settle, **limits)
    assert (sorted(settled), max(most), len(most)) == (list(range(100)), 3, 110)
    stop.set()
    with pytest.raises(StoppedError):
        pump(range(100), submit, settle, **limits)


def test_faults_of_the_archive_are_not_held_against_studies(
    audit, root, out, journal, tmp_path, monkeypatch
):
    for study in "abc":
        write(root, study)
    write(root, "c", "offline")
    retrieve, offline = web.WebArchive.retrieve, {make_uid("c", "offline")}

    def flaky(self, uids, folder):
        if offline & set(uids):
            raise BusyError("On tape")
        retrieve(self, uids, folder)

    def stop_the_pacs():
        if not analyzed(journal):
            pacs.stop()

    monkeypatch.setattr(web.WebArchive, "retrieve", flaky)
    with Pacs(tmp_path / "pacs") as pacs:
        pacs.load(root)
        with pytest.raises(HabitusError, match="No complete HTTP answer"):
            audit(**pacs.options("web"), how={"warm_up": stop_the_pacs})
        assert not (out / "unfinished" / "images").exists()
        pacs.start()

        assert audit(**pacs.options("web")).failed == 1
        assert sorted(row["reason"] or "" for row in table(out)) == ["", "", "", "On tape"]
        offline.clear()
        assert audit(**pacs.options("web")).failed == 0
    assert analyzed(journal) == list("abcc")


def test_a_scheduled_audit_covers_yesterday(
    root, out, journal, settings, threads, monkeypatch, no_plots
):
    for study, ago in {"today": -1, "recent": 1, "old": 5}.items():
        write(root, study, StudyDate=f"{date.today() - timedelta(ago):%Y%m%d}")
    monkeypatch.setattr(run, "run_audit", stand_in.in_place_of_the_models(journal))
    nightly = ScheduledAudit(source=str(root), out=out, at="2:30", weekdays="Sat-Mon", days=2)
    scheduler, stop = BackgroundScheduler(), threading.Event()
    job = add_audit(scheduler, "nightly", nightly, settings, stop, threads)
    tuesday = datetime(2024, 1, 2).astimezone()
    assert f"{job.trigger.get_next_fire_time(None, tuesday):%a %H:%M}" == "Sat 02:30"

    with capture_logs() as logs:
        job.modify(next_run_time=datetime.now())
        scheduler.start()
        try:
            wait_until(lambda: logs[1:])
        finally:
            stop.set()
            scheduler.shutdown()
    assert (logs[1]["event"], logs[1]["studies"]) == ("audit_finished", 1)
    assert studies(out / logs[1]["days"]) == ["recent"]


def test_missed_and_interrupted_nights_are_made_up(out):
    for name in ("2024-01-01_2024-01-01", "2024-01-02_2024-01-02"):
        (out / name).mkdir(parents=True)
    (out / "2024-01-02_2024-01-02" / "report.html").touch()
    nightly = ScheduledAudit(source="archive", out=out)
    runs = due(nightly, date(2024, 1, 6))
    assert [(one.first_day.day, one.last_day.day) for one in runs] == [(1, 1), (3, 5)]
    shutil.rmtree(runs[0].out)
    assert due(nightly, date(2024, 1, 3)) == []
