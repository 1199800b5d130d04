"""The outbox."""

import json
import socket
import stat
import time

import pytest
from pydicom import dcmread, uid
from pynetdicom.dimse import DIMSEServiceProvider

from service.settings import Settings
from tests.node.mocks import scripted_pacs, scripted_web
from tests.node.support import finish, look, process, report, send, until
from tests.peers import LOOPBACK, Orthanc, StoreScp, free_port, wait_until


def folder(path, **options):
    return {"type": "folder", "path": path, **options}


def dicom(port, **options):
    return {"type": "dicom", "ae_title": "PACS", "host": LOOPBACK, "port": port, **options}


def delivered(path):
    return sorted(file.name for file in path.glob("*/*/*"))


def modalities(pacs):
    return [dataset.Modality for dataset in pacs.offered]


def test_a_pacs_that_was_down_gets_its_results_and_held_up_no_other(
    run_node, tmp_path, database_url
):
    pacs = StoreScp(tmp_path / "pacs")
    targets = {"pacs": dicom(pacs.port), "share": folder(tmp_path / "out")}
    with run_node(destinations=targets, database_url=database_url) as node:
        send(node, "a")
        waiting = until(node, "a", lambda a: a.reason and len(delivered(tmp_path / "out")) == 3)
        assert waiting.state == "delivering"
        assert waiting.reason == f"pacs: No DICOM answer from {LOOPBACK}:{pacs.port}"
        with pacs:
            study = finish(node, "a")
    assert (study.state, study.reason, len(pacs.files())) == ("done", None, 2)


def test_a_destination_that_never_answers_times_out(run_node):
    with socket.create_server((LOOPBACK, 0)) as silent:
        port = silent.getsockname()[1]
        targets = {
            "pacs": dicom(port, timeout_seconds=0.2),
            "hook": {"type": "webhook", "url": f"http://{LOOPBACK}:{port}", "timeout_seconds": 0.2},
        }
        with run_node(destinations=targets, give_up_hours=1e-9) as node:
            study = process(node, "a")
    assert study.state == "undelivered"
    assert "pacs: Gave up: No DICOM answer" in study.reason
    assert "hook: Gave up: No HTTP answer" in study.reason


def test_the_wait_doubles_up_to_its_limit():
    waits = [Settings().back_off_seconds(failures) for failures in (1, 2, 3, 8, 10_000)]
    assert waits == [5, 10, 20, 600, 600]


def test_a_pacs_that_refuses_seg_gets_the_sr_and_retry_honours_new_settings(run_node, habitus):
    with scripted_pacs(classes=[uid.Comprehensive3DSRStorage]) as pacs:
        with run_node(destinations={"pacs": dicom(pacs.port)}) as node:
            study = process(node, "a")
        assert study.state == "undelivered"
        assert study.reason == "pacs: Segmentation Storage is not accepted"
        assert len(pacs.proposals) == 1
        with run_node(destinations={"pacs": dicom(pacs.port, objects=["sr"])}) as node:
            habitus("retry", "--data-dir", node.folder.root)
            assert finish(node, "a").state == "done"
    assert modalities(pacs) == ["SR"]


def test_a_pacs_that_accepts_no_context_fails_at_once(run_node):
    with scripted_pacs(classes=[uid.CTImageStorage]) as pacs:
        with run_node(send_to=[pacs.address]) as node:
            assert process(node, "a").state == "undelivered"
        assert len(pacs.proposals) == 1


@pytest.mark.parametrize(
    ("statuses", "state", "offered"),
    [
        ([0xB000, 0xB007], "done", ["SEG", "SR"]),
        ([0x0111], "done", ["SEG", "SR"]),
        ([0xA700, 0], "done", ["SEG", "SR", "SEG"]),
        ([0xC000, 0], "done", ["SEG", "SR", "SEG"]),
        ([0xA900, 0], "undelivered", ["SEG", "SR"]),
    ],
)
def test_store_statuses(run_node, statuses, state, offered):
    with scripted_pacs(*statuses) as pacs, run_node(send_to=[pacs.address]) as node:
        assert process(node, "a").state == state
    assert modalities(pacs) == offered


def test_a_pacs_that_only_speaks_implicit_vr(run_node, tmp_path):
    with StoreScp(tmp_path / "pacs", "+xi") as pacs, run_node(send_to=[pacs.address]) as node:
        assert process(node, "a").state == "done"
    syntaxes = [dcmread(path).file_meta.TransferSyntaxUID for path in pacs.files()]
    assert syntaxes == [uid.ImplicitVRLittleEndian] * 2


def test_stow_rs_to_orthanc(run_node, tmp_path):
    with Orthanc(tmp_path / "orthanc", dicomweb=True) as pacs:
        target = {"type": "dicomweb", "url": f"{pacs.url}/dicom-web"}
        with run_node(destinations={"web": target}) as node:
            study = process(node, "a")
        [stored] = pacs.find(Modality="SR")
        assert dcmread(pacs.download(stored, tmp_path / "sr.dcm")) == report(study)
        assert len(pacs.find(Modality="SEG")) == 1


@pytest.mark.parametrize(
    ("status", "failure", "state"),
    [(202, None, "done"), (202, 0xA900, "undelivered"), (409, 0x0111, "done")],
)
def test_stow_rs_reads_the_response(run_node, status, failure, state):
    failed = {"00081198": {"Value": [{"00081197": {"Value": [failure]}}]}} if failure else {}
    with (
        scripted_web(status, body=json.dumps(failed).encode()) as web,
        run_node(destinations={"web": {"type": "dicomweb", "url": web.url}}) as node,
    ):
        assert process(node, "a").state == state
    assert [request.path for request in web.requests] == ["/in/studies"] * 2


def test_a_webhook_gets_the_json_and_a_repeat_carries_the_same_key(run_node):
    with scripted_web(503, 204) as web:
        hook = {"type": "webhook", "url": web.url, "authorization": "Bearer made-up"}
        with run_node(destinations={"hook": hook}) as node:
            study = process(node, "a")
    first, second = web.requests
    assert second.body == (study.result_dir / "result.json").read_bytes()
    assert second.headers["Authorization"] == "Bearer made-up"
    assert first.headers["Idempotency-Key"] == second.headers["Idempotency-Key"]


def test_neither_a_redirect_nor_a_proxy_variable_sends_a_result_elsewhere(run_node, monkeypatch):
    with scripted_web() as other, scripted_web(307, headers=[("Location", other.url)]) as web:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        with run_node(destinations={"hook": {"type": "webhook", "url": web.url}}) as node:
            send(node, "a")
            assert "redirects are not followed" in until(node, "a", lambda a: a.reason).reason
    assert web.requests and not other.requests


def test_a_result_never_overtakes_its_predecessor(run_node, habitus):
    slow = {"retry_seconds": 3600, "max_retry_seconds": 3600}
    with (
        scripted_web(503, 200) as web,
        run_node(destinations={"hook": {"type": "webhook", "url": web.url}}, **slow) as node,
    ):
        send(node, "a")
        until(node, "a", lambda a: a.reason)
        send(node, "a", [4])
        until(node, "a", lambda a: a.result_number == 2)
        assert process(node, "b").state == "done"
        assert look(node, "a").state == "delivering"
        habitus("retry", "--data-dir", node.folder.root)
        assert finish(node, "a").state == "done"
    numbers = [request.headers["Habitus-Result-Number"] for request in web.requests]
    assert numbers == ["1", "1", "1", "2"]


def test_routing_by_sender_and_choice_of_objects(run_node, tmp_path):
    targets = {
        "one": folder(tmp_path / "one", calling_ae_titles=["CT1"], objects=["sr"]),
        "two": folder(tmp_path / "two", calling_ae_titles=["CT2"], objects=["json", "seg"]),
    }
    with run_node(destinations=targets) as node:
        process(node, "a", calling="CT1")
        assert (delivered(tmp_path / "one"), delivered(tmp_path / "two")) == (["sr.dcm"], [])
        assert process(node, "a", calling="CT2").result_number == 1
    assert delivered(tmp_path / "two") == ["result.json", "seg.dcm"]


def test_flagged_only_also_gets_the_result_that_withdraws_a_flag(run_node, tmp_path):
    target = folder(tmp_path / "out", flagged_only=True, objects=["sr"])
    with run_node(destinations={"out": target}) as node:
        process(node, "fine")
        assert delivered(tmp_path / "out") == []
        process(node, "a", PatientWeight=231)
        process(node, "a", PatientWeight=105)
    assert delivered(tmp_path / "out") == ["sr.dcm", "sr.dcm"]


@pytest.mark.parametrize(("shared", "modes"), [(False, {0o700, 0o600}), (True, {0o750, 0o640})])
def test_a_folder_is_private_unless_shared(run_node, tmp_path, shared, modes):
    with run_node(destinations={"out": folder(tmp_path / "out", group_readable=shared)}) as node:
        process(node, "a")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "out").rglob("*")} == modes


def test_a_destination_dropped_from_the_settings_leaves_a_visible_debt(run_node, habitus, tmp_path):
    with run_node(destinations={"pacs": dicom(free_port())}) as node:
        send(node, "a")
        until(node, "a", lambda a: a.reason)
    with run_node() as node:
        assert finish(node, "a").reason == "pacs: This destination is no longer configured"
    with run_node(destinations={"pacs": folder(tmp_path / "out")}) as node:
        habitus("retry", "--data-dir", node.folder.root)
        wait_until(lambda: look(node, "a").state == "done")
    assert delivered(tmp_path / "out") == ["seg.dcm", "sr.dcm"]


def test_a_response_is_not_lost_to_pynetdicoms_own_reader(run_node, monkeypatch):
    """Plays the unlucky order: that reader is not paused, and looks before the sender does."""
    get_msg = DIMSEServiceProvider.get_msg

    def late(provider, block=False):
        if block:
            provider.assoc._reactor_checkpoint.set()
            time.sleep(0.3)
        return get_msg(provider, block)

    with scripted_pacs() as pacs, run_node(send_to=[pacs.address]) as node:
        monkeypatch.setattr(DIMSEServiceProvider, "get_msg", late)
        assert process(node, "a", [1]).state == "done"
    assert len(pacs.offered) == 2
