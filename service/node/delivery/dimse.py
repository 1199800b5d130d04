"""Delivery by C-STORE."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from pydicom import dcmread, uid
from pydicom.dataset import Dataset
from pydicom.uid import UID
from pynetdicom import build_context, evt
from pynetdicom.association import Association

from service.logs import describe
from service.node.contexts import VERIFICATION
from service.node.delivery.transport import (
    BusyError,
    Parcel,
    RefusedError,
    Send,
    UnreachableError,
    judge_store,
)
from service.node.entity import application_entity, tls_context
from service.node.peers import DicomDestination
from service.node.wire import reserve_answers

SENT_CLASSES = (
    uid.Comprehensive3DSRStorage,
    uid.SegmentationStorage,
    uid.SecondaryCaptureImageStorage,
)
SENT_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)


class DimseTransport:
    def __init__(self, destination: DicomDestination, calling_ae_title: str) -> None:
        self._destination = destination
        self._ae = application_entity(calling_ae_title, destination.timeout_seconds)
        self._tls = (tls_context(destination.tls), destination.host) if destination.tls else None

    @contextmanager
    def connect(self) -> Iterator[Send]:
        with self._associate(SENT_CLASSES) as association:
            yield partial(_store, association)

    def echo(self) -> None:
        with self._associate([VERIFICATION]) as association:
            if not association.accepted_contexts:
                raise RefusedError("The destination answers, but does not accept C-ECHO")
            if status := _status(association.send_c_echo()):
                raise RefusedError(f"C-ECHO failed with status 0x{status:04X}")

    @contextmanager
    def _associate(self, classes: Sequence[UID]) -> Iterator[Association]:
        peer = self._destination
        try:
            association = self._ae.associate(
                peer.host,
                peer.port,
                [build_context(sop_class, [*SENT_SYNTAXES]) for sop_class in classes],
                ae_title=peer.ae_title,
                tls_args=self._tls,
                evt_handlers=[(evt.EVT_CONN_OPEN, _configure_socket, [peer.timeout_seconds])],
            )
        except OSError as error:
            raise UnreachableError(f"Cannot find {peer.host}: {describe(error)}") from None
        if association.is_rejected and association.acceptor.primitive is not None:
            reason = association.acceptor.primitive.reason_str
            raise UnreachableError(f"The association was rejected: {reason}")
        # One that accepts no context at all has answered: it refuses every object.
        if not association.is_established and not association.rejected_contexts:
            hint = "; check the address and both sides' certificates" if self._tls else ""
            raise UnreachableError(f"No DICOM answer from {peer.host}:{peer.port}{hint}")
        reserve_answers(association)
        try:
            yield association
        finally:
            association.release()


def _configure_socket(event: evt.Event, timeout_seconds: float) -> None:
    """pynetdicom leaves a connected socket with no timeout, so a stalled peer would hang it."""
    assert event.assoc.dul.socket is not None and event.assoc.dul.socket.socket is not None
    link = event.assoc.dul.socket.socket
    link.settimeout(timeout_seconds)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _store(association: Association, parcel: Parcel) -> str | None:
    dataset = dcmread(parcel.path)
    sop_class = dataset.SOPClassUID
    if all(context.abstract_syntax != sop_class for context in association.accepted_contexts):
        raise RefusedError(f"{sop_class.name} is not accepted")
    if not association.is_established:
        raise BusyError("The association ended early")
    return judge_store(_status(association.send_c_store(dataset)))


def _status(response: Dataset) -> int:
    if "Status" not in response:
        raise BusyError("The destination did not answer the request")
    return int(response.Status)
