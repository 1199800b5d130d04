"""A study that crashes, hangs or hogs is stopped, and harms no other."""

import os
import signal
import subprocess
import sys
from functools import partial, reduce
from multiprocessing import resource_tracker, util

import psutil
import pytest

from service.errors import HabitusError
from service.workers import WorkerError, Workers
from tests.node import faults
from tests.node.images import NAME, PATIENT_ID
from tests.node.support import finish, look, process, send, spooled, until
from tests.peers import DEADLINE_SECONDS, ROOT, wait_until


def warm_up_fails():
    raise HabitusError("The model is missing")


def test_a_warm_process_serves_one_task_after_another(tmp_path):
    warmed = tmp_path / "warmed"
    with Workers(1, warm_up=warmed.mkdir) as workers:
        first, second = (workers.submit(os.getpid).result() for _ in range(2))
        assert workers.submit(int, "ff", base=16).result() == 255
    assert first == second != os.getpid()
    assert warmed.exists()
    assert not psutil.pid_exists(first)


@pytest.mark.parametrize(
    ("task", "limit", "reason"),
    [
        (faults.crash, {}, "died"),
        (partial(os._exit, 0), {}, "died"),
        (faults.hang, {"timeout_seconds": 3}, "time limit of 3 s"),
        (faults.hog, {"memory_mb": 200}, "memory limit of 200 MB"),
        (partial(int, NAME), {}, r"^ValueError at workers.py:\d+$"),
        (partial(id, reduce(lambda inner, _: [inner], range(10**5), [])), {}, "^RecursionError"),
    ],
    ids=["crash", "exit", "hang", "memory", "exception", "unpicklable"],
)
def test_a_failing_task_gives_a_reason_and_the_next_one_runs(task, limit, reason):
    with Workers(1, **limit) as workers:
        before = workers.submit(os.getpid).result()
        with pytest.raises(WorkerError, match=reason):
            workers.submit(task).result()
        assert workers.submit(abs, -1).result() == 1
        assert not psutil.pid_exists(before)


def test_a_slow_network_outlasts_the_time_limit_but_excuses_no_later_hang():
    with Workers(1, timeout_seconds=1, warm_up=partial(faults.plod, 0)) as workers:
        workers.submit(faults.plod, 1.5).result()
        assert "time limit" in str(workers.submit(faults.hang).exception())


def test_a_process_that_is_killed_while_idle_costs_no_task():
    with Workers(1) as workers:
        before = workers.submit(os.getpid).result()
        os.kill(before, signal.SIGKILL)
        wait_until(lambda: not psutil.pid_exists(before))
        assert workers.submit(os.getpid).result() != before


@pytest.mark.parametrize("failures", [1, 2])
def test_a_process_that_cannot_be_executed_is_started_once_more(monkeypatch, failures):
    resource_tracker.ensure_running()
    programs, spawn = [b"/no/such/program"] * failures, util.spawnv_passfds
    monkeypatch.setattr(
        util,
        "spawnv_passfds",
        lambda path, *rest: spawn(programs.pop() if programs else path, *rest),
    )
    with Workers(1) as workers:
        error = workers.submit(int).exception(DEADLINE_SECONDS)
        assert (error and str(error)) == (None if failures == 1 else "The worker process died")
        assert workers.submit(abs, -1).result() == 1


def test_a_failed_warm_up_explains_itself():
    with Workers(1, warm_up=warm_up_fails) as workers:
        assert str(workers.submit(os.getpid).exception()) == "The model is missing"


def test_an_exception_in_the_block_does_not_wait_for_tasks():
    with pytest.raises(KeyboardInterrupt), Workers(1) as workers:
        hanging = workers.submit(faults.hang)
        wait_until(hanging.running)
        raise KeyboardInterrupt
    assert isinstance(hanging.exception(), WorkerError)


def test_a_process_stuck_in_native_code_dies_with_its_parent():
    script = (
        "from service.workers import Workers; from tests.node.faults import hang;"
        "Workers(1).submit(hang, announce=True).result()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE
    ) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    wait_until(lambda: faults.ended(worker))


def test_a_bad_study_fails_after_its_attempts_and_keeps_its_images(run_node, capfd):
    with run_node(processes=True, workers=1, max_attempts=2, keep_images_hours=0) as node:
        send(node, "crash", StudyDescription="crash")
        assert process(node, "good").state == "done"
        crashed = finish(node, "crash")
        wait_until(lambda: not look(node, "good").has_images)
    assert crashed.state == "failed"
    assert "The worker process died" in crashed.reason
    assert len(spooled(node)) == 3
    assert "".join(capfd.readouterr()).count("analysis_failed") == 2


def test_receiving_and_other_studies_go_on_beside_a_hanging_one(run_node):
    with run_node(processes=True, workers=2, drain_seconds=0) as node:
        send(node, "hang", StudyDescription="hang")
        wait_until(lambda: look(node, "hang").state == "analyzing")
        assert process(node, "good").state == "done"
        assert look(node, "hang").state == "analyzing"


def test_an_exception_leaves_no_patient_data_in_the_reason(run_node):
    with run_node(max_attempts=1) as node:
        reason = process(node, "a", StudyDescription="raise").reason
    assert reason.startswith("ValueError at faults.py")
    assert NAME not in reason and PATIENT_ID not in reason


def test_a_study_whose_every_series_failed_is_failed(run_node):
    with run_node() as node:
        study = process(node, "a", StudyDescription="failed")
    assert (study.state, study.has_images) == ("failed", True)
    assert "localizer" in study.reason


def test_studies_stay_queued_while_the_models_load_and_a_failure_to_load_shows(run_node, tmp_path):
    gate = tmp_path / "gate"
    with run_node(processes=True, workers=1, warm_up=partial(faults.fail_to_load, gate)) as node:
        send(node, "a")
        wait_until(gate.with_suffix(".reached").exists)
        assert until(node, "a", lambda study: study.state != "receiving").state == "queued"
        assert node.problems() == []
        gate.touch()
        assert "could not load" in wait_until(node.problems)[0]
