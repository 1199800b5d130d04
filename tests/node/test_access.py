"""Who is let in, and what a careless or broken sender can do."""

import os
import socket
import stat
import struct
import threading

import pytest
from pydicom import dcmread, uid
from pydicom.dataset import Dataset
from pynetdicom import build_context, evt
from pynetdicom.dsutils import encode
from pynetdicom.pdu_primitives import P_DATA

from service.node.wire import MAX_PDU_BYTES
from tests.node.images import image, save
from tests.node.support import associate, connected, finish, process, spooled, store
from tests.peers import DEADLINE_SECONDS, LOOPBACK, dcmtk, storescu, wait_until


def echoscu(node, *options):
    return dcmtk("echoscu", *options, LOOPBACK, node.port, check=False)


def is_closed(link):
    link.settimeout(DEADLINE_SECONDS)
    try:
        while link.recv(4096):
            pass
    except ConnectionResetError:
        pass
    return True


def send_fragment(association, control, content):
    data = P_DATA()
    data.presentation_data_value_list.append((1, bytes([control]) + content))
    association.dul.send_pdu(data)


def store_command(sop_class=uid.CTImageStorage, field=0x0001):
    command = Dataset()
    command.AffectedSOPClassUID, command.AffectedSOPInstanceUID = sop_class, "1.2.3"
    command.CommandField, command.MessageID, command.CommandDataSetType = field, 1, 0
    return encode(command, True, True)


def test_by_default_only_loopback_listens_and_any_title_is_welcome(run_node):
    with run_node() as node:
        assert node._listener._server.server_address[0] == LOOPBACK
        assert echoscu(node, "-aet", "ANYONE", "-aec", "ANYTHING").returncode == 0


def test_a_sender_needs_both_its_title_and_its_address(run_node):
    allow = [
        {"ae_title": "CT1", "address": "127.0.0.0/31"},
        {"ae_title": "CT2", "address": "127.0.0.2"},
    ]
    with run_node(allow=allow, check_called_ae_title=True) as node:
        assert echoscu(node, "-aet", "CT1", "-aec", "HABITUS").returncode == 0
        for title in ("CT2", "STRANGER"):
            assert "Calling AE Title Not" in echoscu(node, "-aet", title, "-aec", "HABITUS").stdout
        assert "Called AE Title Not" in echoscu(node, "-aet", "CT1", "-aec", "OTHER").stdout
        with connected(node.port, calling="CT2", bind_address=("127.0.0.2", 0)) as association:
            assert store(association, image("a")) == 0
        assert not associate(node.port, calling="CT1", bind_address=("127.0.0.3", 0)).is_established


def test_the_association_limit_is_temporary(run_node):
    with run_node(max_associations=2) as node:
        with connected(node.port), connected(node.port):
            refused = echoscu(node).stdout
        assert "Transient" in refused and "Local Limit Exceeded" in refused
        wait_until(lambda: echoscu(node).returncode == 0)


def test_probes_use_up_neither_places_nor_threads(run_node):
    with run_node(max_associations=1, idle_seconds=3600) as node:
        assert echoscu(node).returncode == 0
        for number in range(200):
            with socket.create_connection((LOOPBACK, node.port)) as probe:
                if number % 4 == 0:
                    probe.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        wait_until(lambda: echoscu(node).returncode == 0)
        wait_until(lambda: not node._listener._connections)
        assert not [thread for thread in threading.enumerate() if "Acceptor" in thread.name]


@pytest.mark.parametrize("said", [b"", b"\x01\x00\x00\x00\x01\x00partial"])
def test_a_silent_connection_is_closed(run_node, said):
    with (
        run_node(idle_seconds=0.3) as node,
        socket.create_connection((LOOPBACK, node.port)) as link,
    ):
        link.sendall(said)
        assert is_closed(link)


def test_an_idle_association_is_aborted_and_its_study_completes(run_node):
    with run_node(idle_seconds=3) as node, connected(node.port) as association:
        assert store(association, image("a")) == 0
        wait_until(lambda: association.is_aborted)
        assert finish(node, "a").state == "done"


def test_a_pdu_beyond_the_limit_is_not_read(run_node):
    with run_node(idle_seconds=3600) as node:
        with socket.create_connection((LOOPBACK, node.port)) as link:
            link.sendall(struct.pack(">BBI", 1, 0, MAX_PDU_BYTES + 1))
            assert is_closed(link)
        assert echoscu(node).returncode == 0


def test_an_object_beyond_the_limit_is_refused_and_the_association_goes_on(run_node):
    with run_node(max_object_mb=1) as node, connected(node.port) as association:
        response = association.send_c_store(image("a", size=1024))
        assert (response.Status, response.ErrorComment) == (0xA701, "Larger than the limit of 1 MB")
        assert list(node.folder.unfinished.iterdir()) == []
        assert store(association, image("a", size=512)) == 0


@pytest.mark.parametrize("pdu", [4096, 131072])
def test_an_image_in_many_pdus_is_stored_exactly(run_node, tmp_path, pdu):
    sent = save(image("a", size=512), tmp_path / "sent.dcm")
    with run_node() as node:
        storescu(node.port, sent, options=["--max-send-pdu", pdu])
    [path] = spooled(node)
    assert dcmread(path) == dcmread(sent)
    assert dcmread(path).file_meta.MediaStorageSOPInstanceUID == dcmread(sent).SOPInstanceUID
    assert "E:" not in dcmtk("dcmdump", path).stdout


def test_the_answer_fits_the_senders_pdu_size(run_node):
    sizes = []
    watch = [(evt.EVT_DATA_RECV, lambda event: sizes.append(len(event.data) - 6))]
    with run_node() as node, connected(node.port, max_pdu=50, evt_handlers=watch) as association:
        assert store(association, image("a")) == 0
    assert max(sizes[1:]) == 50


def test_a_sender_that_vanishes_in_the_middle_of_an_image_leaves_nothing(run_node):
    with run_node() as node, connected(node.port) as association:
        send_fragment(association, 3, store_command())
        send_fragment(association, 0, b"\x08\x00")
        wait_until(lambda: list(node.folder.unfinished.iterdir()))
        association.abort()
        wait_until(lambda: not list(node.folder.unfinished.iterdir()))
    assert spooled(node) == []


@pytest.mark.parametrize(
    ("control", "content"),
    [
        (2, b"data before any command"),
        (3, b"not a command"),
        (3, store_command(field=0x0020)),
        (3, store_command(uid.MRImageStorage)),
        (1, bytes(70_000)),
    ],
    ids=["out of turn", "garbled", "C-FIND", "wrong context", "endless"],
)
def test_a_broken_message_aborts_only_its_association(run_node, control, content):
    with run_node() as node, connected(node.port) as association:
        send_fragment(association, control, content)
        wait_until(lambda: association.is_aborted)
        assert process(node, "a").state == "done"


def data_pdu(*values, excess=0):
    """A P-DATA-TF of (control header, fragment) pairs, each claiming `excess` bytes more."""
    body = b"".join(
        struct.pack(">IBB", len(part) + 2 + excess, 1, control) + part for control, part in values
    )
    return struct.pack(">BxI", 4, len(body)) + body


def test_a_command_and_its_data_may_share_a_pdu(run_node):
    data = encode(image("a"), False, True)
    with run_node() as node, connected(node.port) as association:
        association.dul.socket.send(data_pdu((3, store_command()), (0, data[:9]), (2, data[9:])))
        wait_until(lambda: spooled(node))
    assert spooled(node)[0].read_bytes().endswith(data)


def test_a_value_longer_than_its_pdu_aborts_the_association(run_node):
    with run_node() as node, connected(node.port) as association:
        send_fragment(association, 3, store_command())
        wait_until(lambda: list(node.folder.unfinished.iterdir()))
        association.dul.socket.send(data_pdu((2, encode(image("a"), False, True)), excess=2))
        wait_until(lambda: association.is_aborted)
    assert spooled(node) == []


def test_an_image_without_a_study_is_refused(run_node):
    with run_node() as node, connected(node.port) as association:
        assert store(association, image("a", StudyInstanceUID="")) == 0xC000
    assert spooled(node) == list(node.folder.unfinished.iterdir()) == []


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("text", ["../../out", "..", "a/b\\c\0d", "9" * 5000])
def test_nothing_from_the_wire_becomes_a_path(run_node, tmp_path, text, database_url):
    values = dict.fromkeys(["StudyInstanceUID", "SeriesInstanceUID", "PatientID"], text)
    with (
        run_node(database_url=database_url, quiet_seconds=3600) as node,
        connected(node.port, calling="../x") as association,
    ):
        assert store(association, image("a", **values)) == 0
    [path] = tmp_path.rglob("*.dcm")
    assert path.parent.parent == node.folder.spool
    assert path.parent.name.startswith("study-")


def test_data_is_private_whatever_the_umask(run_node):
    before = os.umask(0)
    try:
        with run_node() as node:
            process(node, "a")
            paths = [node.folder.root, *node.folder.root.rglob("*")]
            modes = {stat.S_IMODE(path.stat().st_mode) for path in paths}
    finally:
        os.umask(before)
    assert modes == {0o700, 0o600}


def test_query_and_retrieve_are_not_offered(run_node):
    find = build_context("1.2.840.10008.5.1.4.1.2.2.1")
    with run_node() as node, connected(node.port, find, build_context(uid.CTImageStorage)) as link:
        assert [context.abstract_syntax for context in link.rejected_contexts] == [
            find.abstract_syntax
        ]
