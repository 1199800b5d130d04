"""`habitus status`, `retry`, `discard` and `echo`."""

import json
import subprocess
import sys

import pytest
from pynetdicom.acse import ACSE

from service.cli.node import discard
from service.errors import HabitusError
from service.node.delivery.choice import transport_for
from service.node.peers import DicomDestination
from tests.node import stand_in
from tests.node.images import NAME, PATIENT_ID, make_uid
from tests.node.mocks import scripted_web
from tests.node.support import finish, look, process, send
from tests.peers import LOOPBACK, ROOT, StoreScp, free_port, wait_until


def test_status(run_node, habitus, tmp_path):
    with run_node(destinations={"[red]out": {"type": "folder", "path": tmp_path / "out"}}) as node:
        flagged = process(node, "flagged", PatientWeight=231)
        process(node, "bad", StudyDescription="failed")
        text = habitus("status", "--data-dir", node.folder.root).out
    for part in ("Node: running", "1 done, 1 failed", "To [red]out: 3 delivered", "[bold]"):
        assert part in text
    assert NAME not in text and PATIENT_ID not in text

    view = json.loads(habitus("status", "--json", "--data-dir", node.folder.root).out)
    assert (view["running"], view["studies"]) == (False, {"done": 1, "failed": 1})
    assert [(row["state"], row["flagged"]) for row in view["listed"]] == [
        ("failed", False),
        ("done", True),
    ]
    for reference in (flagged.id, make_uid("flagged")):
        details = habitus("status", reference, "--data-dir", node.folder.root).out
        assert f"Result: {flagged.result_dir}" in details
    assert "No study has" in habitus("status", 99, "--data-dir", node.folder.root).err


def test_status_in_the_wrong_folder_creates_nothing(habitus, tmp_path):
    answer = habitus("status", "--data-dir", tmp_path / "typo")
    assert answer.code != 0 and "No node has run" in answer.err
    assert not (tmp_path / "typo").exists()


def test_status_loads_neither_the_network_nor_the_models(run_node):
    with run_node() as node:
        script = (
            "import sys; from pathlib import Path; from service.cli.node import status;"
            "status(data_dir=Path(sys.argv[1]));"
            "assert not {'alembic', 'numpy', 'openvino', 'pydicom', 'torch'} & set(sys.modules)"
        )
        subprocess.run([sys.executable, "-c", script, node.folder.root], cwd=ROOT, check=True)


@pytest.mark.parametrize("which", [(), (1,)], ids=["all", "one"])
def test_retry_reaches_a_running_node(run_node, habitus, which):
    faults = [OSError(5, "Input/output error")]

    def fails_once(*arguments):
        if faults:
            raise faults.pop()
        return stand_in.analyze(*arguments)

    with run_node(fails_once, max_attempts=1) as node:
        assert process(node, "a").reason == "Input/output error"
        assert "analyze again: 1" in habitus("retry", *which, "--data-dir", node.folder.root).out
        study = finish(node, "a")
    assert (study.state, study.reason) == ("done", None)


def test_retry_sends_a_finished_study_to_a_new_destination(run_node, habitus, tmp_path):
    with run_node() as node:
        process(node, "a")
    assert "not running" in habitus("retry", 1, "--data-dir", node.folder.root).out
    with run_node(destinations={"out": {"type": "folder", "path": tmp_path / "out"}}) as node:
        assert finish(node, "a").result_number == 1
    assert len(list(tmp_path.glob("out/*/*/*"))) == 3


def test_a_study_that_is_arriving_is_neither_retried_nor_discarded(run_node, habitus):
    with run_node(quiet_seconds=3600) as node:
        send(node, "a")
        habitus("retry", 1, "--data-dir", node.folder.root)
        with pytest.raises(HabitusError, match="is receiving"):
            discard("1", data_dir=node.folder.root)
        assert look(node, "a").state == "receiving"


def test_echo(habitus, tmp_path):
    config = tmp_path / "habitus.toml"
    dead = f"DEAD@{LOOPBACK}:{free_port()}"
    with (
        StoreScp(tmp_path / "pacs") as pacs,
        StoreScp(tmp_path / "closed", "--refuse") as closed,
        scripted_web(405, 401) as web,
    ):
        config.write_text(
            f"send_to = {[pacs.address, closed.address, dead]}\n"
            f"destinations.hook = {{ type = 'webhook', url = '{web.url}' }}\n"
            "destinations.share = { type = 'folder', path = 'out' }"
        )
        everyone = habitus("echo", "--config", config)
        assert habitus("echo", "hook", "--config", config).out == "hook: HTTP 401\n"
        assert habitus("echo", pacs.address).code == 0
    assert everyone.code == 1
    answers = [line.split(": ")[1][:15] for line in everyone.out.splitlines()]
    assert answers == ["ok", "The association", "No DICOM answer", "ok", "ok"]
    assert "nor the name of a destination" in habitus("echo", "typo", "--config", config).err


def test_a_rejection_is_named_when_the_peer_hangs_up_first(tmp_path, monkeypatch):
    send_request = ACSE.send_request

    def and_wait_for_the_hang_up(acse):
        send_request(acse)
        wait_until(lambda: acse.dul.peek_next_pdu() and not acse.socket._is_connected)

    monkeypatch.setattr(ACSE, "send_request", and_wait_for_the_hang_up)
    with StoreScp(tmp_path, "--refuse") as closed, pytest.raises(HabitusError, match="rejected"):
        transport_for(DicomDestination.from_address(closed.address), "HABITUS").echo()
