"""Images go some time after delivery, and never before."""

import shutil

import pytest

from service.cli.node import discard
from tests.node.mocks import scripted_pacs
from tests.node.support import finish, look, process, report, send, spooled, until


def expired(node, study):
    return until(node, study, lambda found: not found.has_images)


def test_only_delivered_images_are_deleted(run_node, database_url, monkeypatch):
    monkeypatch.setenv("HABITUS_DATABASE_URL", database_url or "")
    with (
        scripted_pacs(0xA900, 0) as pacs,
        run_node(send_to=[pacs.address], keep_images_hours=0, database_url=database_url) as node,
    ):
        refused = process(node, "refused")
        send(node, "delivered")
        assert expired(node, "delivered").state == "done"
        assert look(node, "refused").state == "undelivered"
        assert {path.parent.name for path in spooled(node)} == {refused.result_dir.parent.name}

        discard(str(refused.id), data_dir=node.folder.root)
        assert expired(node, "refused").state == "discarded"
    assert spooled(node) == list(node.folder.unfinished.iterdir()) == []


def test_images_stay_for_the_set_time_and_results_stay_after_it(run_node):
    with run_node(keep_images_hours=1) as node:
        process(node, "a")
        assert not node._intake.expire_one()
    with run_node(keep_images_hours=0) as node:
        assert report(expired(node, "a")).Modality == "SR"


@pytest.fixture
def node_after_expiry(run_node):
    with run_node(keep_images_hours=0) as node:
        send(node, "a")
        expired(node, "a")
    with run_node() as node:
        yield node


def test_a_late_image_does_not_supersede_the_full_result(node_after_expiry):
    late = process(node_after_expiry, "a", [4])
    assert (late.state, late.result_number) == ("incomplete", 1)
    assert "3 of the 3 images" in late.reason
    whole = process(node_after_expiry, "a")
    assert (whole.state, whole.result_number) == ("done", 2)


def test_an_unchanged_study_sent_after_expiry_gives_no_new_result(node_after_expiry):
    study = process(node_after_expiry, "a")
    assert (study.state, study.result_number) == ("done", 1)


@pytest.mark.parametrize("results_removed", [False, True])
def test_the_operator_can_insist(node_after_expiry, habitus, results_removed):
    if results_removed:
        shutil.rmtree(look(node_after_expiry, "a").result_dir)
    late = process(node_after_expiry, "a", [4])
    assert f"habitus retry {late.id} --partial" in late.reason
    habitus("retry", late.id, "--partial", "--data-dir", node_after_expiry.folder.root)
    study = finish(node_after_expiry, "a")
    assert study.result_number == 2
    assert ("PredecessorDocumentsSequence" in report(study)) != results_removed
