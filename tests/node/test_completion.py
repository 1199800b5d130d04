"""When a study is analyzed, and when it is analyzed again."""

import json
from datetime import timedelta

import pytest
from pydicom import dcmread, uid
from pynetdicom import build_context
from sqlalchemy import select

from service.node.ledger.schema import studies
from tests.node import stand_in
from tests.node.images import image, make_uid, write_study
from tests.node.support import connected, finish, look, process, report, send, spooled, store, until
from tests.peers import Orthanc, StoreScp, free_port, storescu, wait_until


def images_used(study):
    return json.loads((study.result_dir / "result.json").read_text())["series"][0]["notes"][0]


def test_a_study_from_storescu_reaches_storescp(run_node, tmp_path, database_url):
    with (
        StoreScp(tmp_path / "pacs") as pacs,
        run_node(send_to=[pacs.address], database_url=database_url) as node,
    ):
        storescu(node.port, *write_study(tmp_path, "a"))
        study = finish(node, "a")
    assert (study.state, images_used(study)) == ("done", "3 images")
    assert sorted(dcmread(path).Modality for path in pacs.files()) == ["SEG", "SR"]


def test_every_image_moves_the_deadline_in_the_ledger(run_node):
    def deadline_after_last_image():
        with node.ledger.read() as db:
            row = db.execute(select(studies)).one()
        return row.due_at == row.last_received_at + timedelta(hours=1) and row.due_at

    with run_node(quiet_seconds=3600) as node:
        send(node, "a", [1])
        first = wait_until(deadline_after_last_image)
        send(node, "a", [2])
        assert wait_until(deadline_after_last_image) > first
        assert look(node, "a").state == "receiving"


def test_an_open_association_holds_its_study_and_no_other(run_node):
    with run_node() as node:
        with connected(node.port) as association:
            assert store(association, image("a", 1)) == 0
            assert process(node, "b").state == "done"
            assert look(node, "a").state == "receiving"
            assert store(association, image("a", 2)) == 0
        study = finish(node, "a")
    assert (study.result_number, images_used(study)) == (1, "2 images")


def test_an_association_that_never_closes_lets_go_of_earlier_studies(run_node):
    with run_node(idle_seconds=3) as node, connected(node.port) as association:
        store(association, image("a"))
        until(node, "a", lambda a: store(association, image("b")) == 0 and a.state == "done")
        assert look(node, "b").state == "receiving"


def test_an_aborted_association_lets_go(run_node):
    with run_node() as node, connected(node.port) as association:
        store(association, image("a"))
        association.abort()
        assert finish(node, "a").state == "done"


@pytest.mark.parametrize(
    "change", [{"numbers": [4]}, {"PatientWeight": 231}], ids=["late image", "corrected header"]
)
def test_a_change_makes_a_result_that_names_its_predecessor(run_node, change, database_url):
    with run_node(database_url=database_url) as node:
        first = process(node, "a")
        second = process(node, "a", **change)
    assert second.result_number == 2
    assert images_used(second) == ("4 images" if "numbers" in change else "3 images")
    assert second.flagged == ("PatientWeight" in change)
    [reference] = report(second).PredecessorDocumentsSequence
    assert reference.ReferencedSOPInstanceUID == report(first).SOPInstanceUID


def test_an_unchanged_study_is_neither_analyzed_nor_sent_again(run_node, tmp_path):
    calls = []

    def counted(*arguments):
        calls.append(arguments)
        return stand_in.analyze(*arguments)

    with StoreScp(tmp_path / "pacs", "+uf") as pacs:
        with run_node(counted, send_to=[pacs.address]) as node:
            first = process(node, "a")
            assert process(node, "a").result_dir == first.result_dir
            assert len(calls) == 1
            # These bytes differ, so only the analysis can tell that nothing of weight has.
            assert process(node, "a", StationName="OTHER").result_dir == first.result_dir
            assert len(calls) == 2
        assert len(pacs.files()) == 2


def test_an_image_that_comes_during_the_analysis_is_in_the_only_result(run_node, tmp_path):
    gate = tmp_path / "gate"
    held = {"StudyDescription": "gate", "ImageComments": str(gate)}
    with run_node() as node:
        send(node, "a", [1], **held)
        wait_until(gate.with_suffix(".reached").exists)
        send(node, "a", [2], **held)
        gate.touch()
        study = finish(node, "a")
    assert (study.result_number, images_used(study)) == (1, "2 images")
    assert list(study.result_dir.parent.iterdir()) == [study.result_dir]


def test_two_patients_under_the_same_uids_keep_their_own_images_and_results(run_node):
    with run_node() as node:
        first = process(node, "a", PatientID="ONE")
        second = process(node, "a", PatientID="TWO")
    assert sorted(dcmread(path).PatientID for path in spooled(node)) == ["ONE"] * 3 + ["TWO"] * 3
    assert (report(first).PatientID, report(second).PatientID) == ("ONE", "TWO")
    assert "PredecessorDocumentsSequence" not in report(second)


def test_one_instance_uid_in_two_series_is_two_images(run_node):
    with run_node() as node:
        send(node, "a", [1])
        send(node, "a", [1], SeriesInstanceUID=make_uid("other"))
    assert len(spooled(node)) == 2


@pytest.mark.parametrize(
    "sop_class",
    [
        uid.Comprehensive3DSRStorage,
        uid.SegmentationStorage,
        uid.SecondaryCaptureImageStorage,
        uid.EncapsulatedPDFStorage,
        "1.3.12.2.1107.5.9.1",
    ],
)
def test_other_classes_are_acknowledged_and_leave_the_study_alone(run_node, sop_class):
    with run_node() as node:
        before = process(node, "a")
        with connected(node.port, build_context(sop_class)) as association:
            assert store(association, image("a", 9, sop_class=sop_class)) == 0
        assert look(node, "a") == before
        assert len(spooled(node)) == 3


def test_a_study_with_nothing_usable_says_why(run_node):
    with run_node() as node:
        study = process(node, "a", StudyDescription="skipped")
    assert study.state == "done"
    assert "localizer" in study.reason
    assert [path.name for path in study.result_dir.glob("[!.]*")] == ["result.json"]


def test_results_that_orthanc_forwards_back_do_not_loop(run_node, tmp_path):
    port = free_port()
    with (
        Orthanc(tmp_path / "orthanc", node_port=port) as pacs,
        run_node(port=port, send_to=[pacs.address]) as node,
    ):
        pacs.upload(*write_study(tmp_path, "a"))
        for expected in (3, 5):
            everything = pacs.request("GET", "/studies").json()
            sent = pacs.request("POST", "/modalities/habitus/store", json=everything).json()
            assert (sent["InstancesCount"], sent["FailedInstancesCount"]) == (expected, 0)
            assert finish(node, "a").result_number == 1
        assert len(pacs.find(Modality="SR")) == len(pacs.find(Modality="SEG")) == 1
