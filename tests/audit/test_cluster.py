"""A real Dask scheduler with two worker processes."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from service import cluster as cluster_module
from service.cluster import Cluster, ClusterError
from service.workers import WorkerError
from tests.audit.archive import table, write
from tests.audit.stand_in import analyzed
from tests.peers import (
    DEADLINE_SECONDS,
    LOOPBACK,
    ROOT,
    Server,
    free_port,
    loopback_library,
    wait_until,
)

pytest.importorskip("distributed")


class Dask(Server):
    """`dask scheduler`, or `dask worker` when given the scheduler's address."""

    def __init__(self, folder, *worker_arguments):
        super().__init__(folder)
        self.address = f"tcp://{LOOPBACK}:{self.port}"
        role = ["scheduler", "--port", self.port]
        if worker_arguments:
            role = ["worker", *worker_arguments, "--nthreads", 1, "--local-directory", folder]
        quiet = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        self.command = [sys.executable, "-m", "dask", *role, *quiet]
        environment = {"LD_PRELOAD": loopback_library(), "PYTHONPATH": str(ROOT)}
        self.popen = {"cwd": ROOT, "env": os.environ | environment}


def test_a_cluster_that_loses_a_worker_gives_the_same_table(audit, root, out, journal, tmp_path):
    for study in range(8):
        write(root, study, PatientWeight=90 + 2 * study)
    write(root, "held", StudyDescription="hold")
    write(root, "bad", StudyDescription="refuse")

    with ExitStack() as stack:
        scheduler = stack.enter_context(Dask(tmp_path / "scheduler"))
        workers = [Dask(tmp_path / name, scheduler.address, "--no-nanny") for name in "ab"]
        for worker in workers:
            stack.callback(worker.start(wait=False).stop)
        cluster = Cluster(scheduler.address)
        stack.callback(cluster.kill)
        wait_until(lambda: cluster.slots() == 2, "two workers")
        stop = threading.Event()
        background = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(stop.set)
        running = background.submit(audit, root, {"executor": cluster, "stop": stop})

        def started(times):
            assert not running.done(), running.result()
            return analyzed(journal).count("held") == times

        wait_until(lambda: started(1), "the held study", 3 * DEADLINE_SECONDS)
        [held] = journal.glob("ACC-held *")
        [busy] = [one for one in workers if str(one.process.pid) == held.name.split()[1]]
        busy.stop(signal.SIGKILL)
        wait_until(lambda: started(2), "the other worker to take over", 3 * DEADLINE_SECONDS)
        (journal / "go").touch()
        summary = running.result(DEADLINE_SECONDS)

    audit(root, out=tmp_path / "local")
    assert (summary.studies, summary.flagged, summary.failed) == (10, 2, 1)
    assert table(out) == table(tmp_path / "local")
    assert (out / "series.csv").read_bytes() == (tmp_path / "local" / "series.csv").read_bytes()


def test_the_executor_keeps_the_limits_and_secrets_of_local_workers(tmp_path):
    with Dask(tmp_path / "scheduler") as scheduler:
        # Under a nanny, as `dask worker` runs by default, the worker is a daemon process.
        worker = Dask(tmp_path / "worker", scheduler.address).start(wait=False)
        cluster = Cluster(scheduler.address, timeout_seconds=2)
        try:
            assert cluster.submit(pow, 2, exp=5).result(DEADLINE_SECONDS) == 32
            with pytest.raises(WorkerError, match="time limit of 2 s"):
                cluster.submit(time.sleep, 600).result(DEADLINE_SECONDS)
            with pytest.raises(WorkerError, match=r"^ValueError at"):
                cluster.submit(int, "Quilliam").result(DEADLINE_SECONDS)
            worker.stop(signal.SIGINT)
            stranded = cluster.submit(int)
            scheduler.stop(signal.SIGTERM)
            with pytest.raises(ClusterError):
                stranded.result(DEADLINE_SECONDS)
        finally:
            cluster.kill()
            worker.stop()
    assert "Quilliam" not in worker.log + scheduler.log


def test_no_scheduler_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.3)
    with pytest.raises(ClusterError, match="No Dask scheduler answers"):
        Cluster(f"tcp://{LOOPBACK}:{free_port()}")
