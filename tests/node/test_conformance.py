"""The conformance statement against what a node negotiates."""

import re

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate
from pynetdicom import build_context

from service.analysis.selection import select
from service.analysis.settings import SelectionRules
from service.imaging.files import read_instances
from service.imaging.volume import Volume
from service.node import contexts, entity
from service.node.header import read_spooled
from service.node.wire import MAX_PDU_BYTES
from tests.dicom_factory import make_series, write_series
from tests.node.images import image
from tests.node.mocks import scripted_pacs
from tests.node.support import connected, process, spooled, store
from tests.peers import ROOT, storescu

STATEMENT = (ROOT / "docs" / "conformance.md").read_text()
RAMP_HU = np.tile(np.arange(-1000.0, 1048, 32), (3, 64, 1))


def listed(heading):
    """The UIDs in the table under a heading, each checked against its name."""
    section = STATEMENT.partition(f"### {heading}\n")[2].partition("\n#")[0]
    rows = re.findall(r"(?m)^\| (.+?) \| (1\.2\.[\d.]+) \|", section)
    assert rows and all(uid.UID(value).name == name for name, value in rows)
    return [value for _, value in rows]


def accepted(node, *proposed):
    with connected(node.port, *proposed, build_context(contexts.VERIFICATION)) as association:
        agreed = association.accepted_contexts[:-1]
        return [(context.abstract_syntax, context.transfer_syntax[0]) for context in agreed]


def test_each_kept_class_is_accepted_in_the_listed_syntaxes_and_no_other(run_node):
    syntaxes = set(listed("Accepted transfer syntaxes"))
    with run_node() as node:
        for sop_class in listed("Kept SOP classes"):
            offers = [build_context(sop_class, one) for one in uid.AllTransferSyntaxes]
            assert {syntax for _, syntax in accepted(node, *offers)} == syntaxes


def test_the_listed_classes_are_the_ones_that_are_kept(run_node):
    classes = listed("Kept SOP classes")
    assert set(classes) == set(contexts.KEPT_CLASSES)
    with run_node(quiet_seconds=3600) as node:
        with connected(node.port, *map(build_context, classes)) as association:
            for number, sop_class in enumerate(classes):
                assert store(association, image("a", number, sop_class=sop_class)) == 0
        assert len(spooled(node)) == len(classes)


def received(run_node, series, folder, option):
    """The syntaxes in which storescu's images were spooled, and the first slice in HU."""
    with run_node(quiet_seconds=3600) as node:
        storescu(node.port, *write_series(series, folder), options=[option])
    paths = spooled(node)
    assert {read_spooled(path)[0].study_key for path in paths} == {paths[0].parent.name}
    instances, _ = read_instances(paths)
    [stack] = select(instances, SelectionRules(min_slices=1)).eligible
    return {one.dataset.file_meta.TransferSyntaxUID for one in instances}, Volume(stack).slice(0)


def test_deflated_images_can_be_read_from_the_spool(run_node, tmp_path):
    syntaxes, hu = received(run_node, make_series(RAMP_HU), tmp_path / "in", "-xd")
    assert syntaxes == {uid.DeflatedExplicitVRLittleEndian}
    assert np.array_equal(hu, RAMP_HU[0])


def test_12_bit_lossy_jpeg_can_be_read_from_the_spool(run_node, tmp_path):
    frame = imagecodecs.jpeg8_encode((RAMP_HU[0] + 1024).astype("u2"), 100, bitspersample=12)
    series = make_series(RAMP_HU)
    for one in series:
        one.BitsStored, one.HighBit, one.PixelRepresentation = 12, 11, 0
        one.RescaleIntercept, one.PixelData = -1024, encapsulate([bytes(frame)])
        one["PixelData"].VR, one["PixelData"].is_undefined_length = "OB", True
        one.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
    syntaxes, hu = received(run_node, series, tmp_path / "in", "-xx")
    assert syntaxes == {uid.JPEGExtended12Bit}
    assert np.abs(hu - RAMP_HU[0]).max() <= 2


def test_the_senders_order_decides_but_lossy_comes_last(run_node):
    ct, video = uid.CTImageStorage, uid.VideoEndoscopicImageStorage
    offer = [uid.JPEG2000, uid.JPEGLSLossless, uid.ExplicitVRLittleEndian]
    with run_node() as node:
        agreed = accepted(node, build_context(ct, offer), build_context(video, uid.MPEG2MPML))
    assert agreed == [(ct, uid.JPEGLSLossless), (video, uid.MPEG2MPML)]


def test_it_proposes_what_is_listed(run_node):
    with scripted_pacs() as pacs, run_node(send_to=[pacs.address]) as node:
        process(node, "a")
    [proposal] = pacs.proposals
    assert [context.abstract_syntax for context in proposal] == listed("Proposed SOP classes")
    assert all(one.transfer_syntax == listed("Proposed transfer syntaxes") for one in proposal)


def test_it_identifies_itself_as_stated(run_node):
    with run_node() as node, connected(node.port) as association:
        peer = association.acceptor
    assert peer.implementation_class_uid == entity.IMPLEMENTATION_UID
    assert peer.maximum_length == MAX_PDU_BYTES
    assert f"`{peer.implementation_class_uid}`" in STATEMENT
    assert f"{peer.maximum_length:,} bytes" in STATEMENT
