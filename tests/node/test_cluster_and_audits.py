"""The node on a Dask cluster, and the audits that it runs by itself."""

import sys
from datetime import datetime, timedelta

import pytest

from service.audit import run as audit_run
from service.audit.pace import StoppedError
from service.errors import HabitusError
from tests.node.images import write_study
from tests.node.support import finish, process, send, until
from tests.peers import DEADLINE_SECONDS, LOOPBACK, ROOT, Server, wait_until

_DASK = """
import sys, threading
from distributed import LocalCluster
cluster = LocalCluster(
    n_workers=1, threads_per_worker=1, processes=False, protocol="tcp://", host="127.0.0.1",
    scheduler_port=int(sys.argv[1]), dashboard_address=None, local_directory=sys.argv[2],
    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
)
threading.Event().wait()
"""


def test_a_cluster_analyzes_and_its_outage_costs_a_study_no_attempt(run_node, tmp_path):
    pytest.importorskip("distributed")
    dask = Server(tmp_path / "dask")
    dask.command, dask.popen = [sys.executable, "-c", _DASK, dask.port, dask.folder], {"cwd": ROOT}
    cluster = f"tcp://{LOOPBACK}:{dask.port}"
    with dask, run_node(processes=True, cluster=cluster, workers=1, max_attempts=1) as node:
        assert process(node, "a").state == "done"
        assert dask.ready()
        dask.stop()
        send(node, "b")
        waiting = until(node, "b", lambda study: study.reason)
        assert "Dask scheduler" in waiting.reason and waiting.state != "failed"
        dask.start()
        assert finish(node, "b").state == "done"


def test_a_bad_cluster_address_is_refused_at_the_start(run_node):
    with pytest.raises(HabitusError, match="Dask"), run_node(cluster="nonsense://x"):
        pass


def nightly(tmp_path):
    (tmp_path / "archive").mkdir(exist_ok=True)
    return {"nightly": {"source": str(tmp_path / "archive"), "out": tmp_path / "audits"}}


def strike_two(node):
    [job] = node._audits.get_jobs()
    assert f"{job.next_run_time.astimezone():%H:%M}" == "02:00"
    job.modify(next_run_time=datetime.now().astimezone())


def test_a_scheduled_audit_covers_yesterday(run_node, tmp_path):
    yesterday = datetime.now().date() - timedelta(days=1)
    write_study(tmp_path / "archive", "old", StudyDate="20010101")
    with run_node(audits=nightly(tmp_path)) as node:
        strike_two(node)
        [report] = wait_until(lambda: list(tmp_path.glob("audits/*/report.html")), "the report")
    assert report.parent.name >= f"{yesterday}_{yesterday}"


def test_a_long_audit_holds_up_neither_a_study_nor_the_drain(run_node, tmp_path, monkeypatch):
    stopped = []

    def endless(audit, settings, stop, executor):
        stopped.append(False)
        stopped.append(stop.wait(DEADLINE_SECONDS))
        raise StoppedError

    monkeypatch.setattr(audit_run, "run_audit", endless)
    with run_node(audits=nightly(tmp_path)) as node:
        strike_two(node)
        wait_until(lambda: stopped)
        assert process(node, "a").state == "done"
    assert stopped == [False, True]
