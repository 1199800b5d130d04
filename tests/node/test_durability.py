"""An acknowledged image is never lost, and a restart finishes the work."""

import os
import shutil
import signal
import socket
from pathlib import Path

import psutil
import pytest
from pydicom import dcmread

from service.errors import HabitusError
from service.node.folder import DataFolder
from service.node.ledger import studies
from tests.node import stand_in
from tests.node.faults import ended
from tests.node.images import image, make_uid, write_study
from tests.node.support import connected, finish, process, send, spooled, store
from tests.peers import LOOPBACK, NodeProcess, StoreScp, storescu, wait_until

STAND_IN = {"module": "tests.node.serve_stand_in", "workers": 1, "quiet_seconds": 0}


def uids(paths):
    return {dcmread(path).SOPInstanceUID for path in paths}


def test_file_and_folders_are_synced_before_success(run_node, monkeypatch):
    synced, fsync = [], os.fsync

    def watched(descriptor):
        stat = os.fstat(descriptor)
        synced.append((stat.st_ino, stat.st_size, bool(spooled(node))))
        fsync(descriptor)

    with run_node(quiet_seconds=3600) as node, connected(node.port) as association:
        monkeypatch.setattr(os, "fsync", watched)
        assert store(association, image("a")) == 0
        [path] = spooled(node)
        assert synced == [
            (part.stat().st_ino, part.stat().st_size, in_place)
            for part, in_place in ((path, False), (node.folder.spool, False), (path.parent, True))
        ]
    assert dcmread(path) == image("a")


def test_a_failed_sync_is_not_acknowledged(run_node, monkeypatch):
    def broken(_):
        raise OSError(5, "Input/output error")

    with run_node() as node, connected(node.port) as association:
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", broken)
            assert store(association, image("a")) == 0xA700
        assert spooled(node) == list(node.folder.unfinished.iterdir()) == []
        assert store(association, image("a")) == 0


def test_a_low_disk_refuses_and_recovers(run_node, monkeypatch, tmp_path):
    files = write_study(tmp_path, "a")
    with run_node(min_free_mb=100) as node:
        monkeypatch.setattr(DataFolder, "free_mb", lambda _: 99)
        assert "OutOfResources" in storescu(node.port, *files, options=["-v"], check=False).stdout
        assert spooled(node) == []
        monkeypatch.setattr(DataFolder, "free_mb", lambda _: 100)
        storescu(node.port, *files)
        assert finish(node, "a").state == "done"


def test_kills_while_receiving_analyzing_writing_and_sending(tmp_path):
    gate = tmp_path / "gate"
    held = {"StudyDescription": "gate", "ImageComments": str(gate)}

    def run_until_it_dies_after(target):
        node.popen["env"]["DIE_AFTER"] = target
        assert node.start(wait=False).process.wait(180) == -signal.SIGKILL
        del node.popen["env"]["DIE_AFTER"]

    with (
        StoreScp(tmp_path / "pacs", "+uf") as pacs,
        NodeProcess(tmp_path / "node", send_to=[pacs.address], **STAND_IN) as node,
    ):
        with connected(node.port) as association:
            assert [store(association, image("a", n, **held)) for n in (1, 2, 3)] == [0, 0, 0]
            node.stop(signal.SIGKILL)
            association.abort()

        node.start()
        wait_until(gate.with_suffix(".reached").exists)
        children = psutil.Process(node.process.pid).children(recursive=True)
        node.stop(signal.SIGKILL)
        assert children
        wait_until(lambda: all(map(ended, children)), "the workers to die with the node")

        gate.touch()
        run_until_it_dies_after("service.node.shelf:shelve")
        run_until_it_dies_after("service.node.delivery.dimse:_store")
        assert len(pacs.files()) == 1
        node.start()
        study = node.wait(make_uid("a"))

    assert (study.state, study.result_number) == ("done", 1)
    undisturbed = stand_in.analyze(write_study(tmp_path, "a"), tmp_path, None)
    assert uids(pacs.files()) == uids(undisturbed.objects.values())
    assert list(study.result_dir.parent.iterdir()) == [study.result_dir]
    assert list((node.data_dir / "unfinished").iterdir()) == []


def test_sigterm_lets_senders_the_analysis_and_the_delivery_finish(tmp_path):
    gate = tmp_path / "gate"

    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, node.port)) != 0

    with (
        StoreScp(tmp_path / "pacs") as pacs,
        NodeProcess(tmp_path / "n", send_to=[pacs.address], drain_seconds=600, **STAND_IN) as node,
    ):
        send(node, "a", StudyDescription="gate", ImageComments=str(gate))
        wait_until(gate.with_suffix(".reached").exists)
        with connected(node.port) as association:
            node.process.terminate()
            wait_until(refuses_connections)
            assert store(association, image("b")) == 0
        gate.touch()
        assert node.process.wait(180) == 0
    assert len(pacs.files()) == 2
    assert node.studies()[-1].state == "done"
    assert len(list(node.data_dir.glob("spool/*/*.dcm"))) == 4


def test_the_drain_has_an_end_and_costs_the_study_no_attempt(run_node, tmp_path):
    gate = tmp_path / "gate"
    with run_node(processes=True, workers=1, drain_seconds=0, max_attempts=1) as node:
        send(node, "a", StudyDescription="gate", ImageComments=str(gate))
        wait_until(gate.with_suffix(".reached").exists)
        lingering = socket.create_connection((LOOPBACK, node.port))
    lingering.close()
    gate.touch()
    with run_node() as node:
        assert finish(node, "a").state == "done"


def test_a_second_node_is_refused_and_disturbs_nothing(run_node):
    with run_node() as node:
        arriving = node.folder.scratch_path()
        arriving.touch()
        with pytest.raises(HabitusError, match="Another node"), run_node():
            pass
        assert arriving.exists()
        assert process(node, "a").state == "done"


def test_a_port_in_use_is_named(run_node, tmp_path):
    with (
        run_node() as node,
        pytest.raises(HabitusError, match=f"Cannot listen on 127.0.0.1:{node.port}"),
        run_node(port=node.port, data_dir=tmp_path / "other"),
    ):
        pass


def test_a_lost_ledger_is_rebuilt_from_the_spool(run_node, tmp_path):
    with run_node(quiet_seconds=3600) as node:
        send(node, "a", calling="CT1")
    node.folder.ledger.unlink()
    only_ct1 = {"type": "folder", "path": tmp_path / "out", "calling_ae_titles": ["CT1"]}
    with run_node(destinations={"out": only_ct1}) as node:
        assert finish(node, "a").state == "done"
    assert len(list(tmp_path.glob("out/*/*/sr.dcm"))) == 1


def test_a_ledger_from_an_older_backup_catches_up(run_node, tmp_path):
    with run_node() as node:
        process(node, "a")
    backup = shutil.copy(node.folder.ledger, tmp_path / "backup")
    with run_node(quiet_seconds=3600) as node:
        send(node, "a", [4])
    Path(backup).replace(node.folder.ledger)
    with run_node() as node:
        assert finish(node, "a").result_number == 2


def test_a_study_that_keeps_taking_the_node_down_is_set_aside(run_node):
    with run_node(quiet_seconds=3600) as node:
        send(node, "a")
    with node.ledger.write() as db:
        studies.change(db, state="analyzing", interruptions=studies.MAX_INTERRUPTIONS - 1)
    with run_node() as node:
        study = finish(node, "a")
    assert study.state == "failed"
    assert "cut off" in study.reason


def test_the_node_outlasts_its_database(run_node, postgres):
    with run_node(database_url=postgres.new_database()) as node, connected(node.port) as sender:
        assert store(sender, image("a", 1)) == 0
        postgres.stop()
        try:
            assert store(sender, image("b")) == 0xA700
            assert store(sender, image("a", 2)) == 0
        finally:
            postgres.start()
        assert store(sender, image("b")) == 0
        sender.release()
        assert finish(node, "a").state == finish(node, "b").state == "done"
