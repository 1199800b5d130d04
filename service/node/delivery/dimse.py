"""Delivery by C-STORE."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from pydicom import dcmread, uid
from pydicom.dataset import Dataset
from pydicom.uid import UID
from pynetdicom import build_context
from pynetdicom.association import Association

from service.node.contexts import VERIFICATION
from service.node.delivery.transport import BusyError, Parcel, RefusedError, Send, judge_store
from service.node.peers import DicomDestination
from service.node.requestor import Requestor

SENT_CLASSES = (
    uid.Comprehensive3DSRStorage,
    uid.SegmentationStorage,
    uid.SecondaryCaptureImageStorage,
)
SENT_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)


class DimseTransport:
    def __init__(self, destination: DicomDestination, calling_ae_title: str) -> None:
        self._requestor = Requestor(destination, calling_ae_title)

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
        proposed = [build_context(sop_class, [*SENT_SYNTAXES]) for sop_class in classes]
        association = self._requestor.associate(proposed)
        try:
            yield association
        finally:
            association.release()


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
