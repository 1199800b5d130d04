"""A PACS by C-FIND, with C-GET or C-MOVE."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.uid import UID
from pynetdicom import _config, build_context, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import STATUS_PENDING, code_to_category

from service.audit.sources.archive import MOST_MATCHES, UNIQUE_KEYS, Answer, Level, keep, place
from service.audit.studies import Facts, dataset_of, facts_of
from service.errors import HabitusError
from service.imaging import tags
from service.logs import describe
from service.node import contexts
from service.node.delivery.transport import BusyError, RefusedError
from service.node.entity import application_entity, tls_context
from service.node.peers import DicomDestination, ServerTls
from service.node.requestor import PDU_BYTES, Requestor
from service.node.wire import configure_socket

_FIND, _MOVE, _GET = (UID(f"1.2.840.10008.5.1.4.1.2.2.{last}") for last in (1, 2, 3))
_UNKNOWN_DESTINATION = 0xA801
_NOT_AUTHORIZED = 0x0124
_NO_ANSWER = "The PACS stopped answering"

# What else lies in CT and MR studies. A PACS may give up a retrieval at an object that we refuse.
_OTHER_CLASSES = (
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.PositronEmissionTomographyImageStorage,
    uid.BasicTextSRStorage,
    uid.EnhancedSRStorage,
    uid.ComprehensiveSRStorage,
    uid.Comprehensive3DSRStorage,
    uid.XRayRadiationDoseSRStorage,
    uid.KeyObjectSelectionDocumentStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.SegmentationStorage,
    uid.RTStructureSetStorage,
    uid.RawDataStorage,
    uid.EncapsulatedPDFStorage,
)


class DimseArchive:
    """With `move_to`, an AE title, images go to the `move_listener` instead of coming back."""

    def __init__(self, peer: DicomDestination, ae_title: str, move_to: str | None = None) -> None:
        _quieten()
        self._requestor, self._move_to = Requestor(peer, ae_title), move_to
        self._association: Association | None = None

    def find(self, level: Level, keys: Mapping[str, str]) -> Answer:
        association = self._associated(_FIND)
        matches: list[Facts] = []
        for status, match in association.send_c_find(_identifier(level, keys), _FIND):
            if not _is_pending(status):
                if status.Status == _NOT_AUTHORIZED:
                    raise RefusedError("The PACS does not let this AE title search")
                # At their cap, archives say cancelled, out of resources, or unable to process.
                return Answer(matches, cut=status.Status != 0)
            if match is None:
                association.abort()
                raise BusyError("The PACS sent an answer that cannot be decoded")
            if len(matches) == MOST_MATCHES:
                association.abort()
                return Answer(matches, cut=True)
            matches.append(facts_of(match, keys))
        raise BusyError(_NO_ANSWER)

    def retrieve(self, uids: Sequence[str], folder: Path) -> None:
        keys = dict(zip(UNIQUE_KEYS.values(), uids, strict=False))
        identifier = _identifier(list(UNIQUE_KEYS)[len(uids) - 1], keys)
        if self._move_to:
            responses = self._associated(_MOVE).send_c_move(identifier, self._move_to, _MOVE)
        else:
            association = self._associated(_GET)
            association.bind(evt.EVT_C_STORE, _store, [folder])
            responses = association.send_c_get(identifier, _GET)
        code = [status for status, _ in responses if not _is_pending(status)][-1]
        if code.Status == _UNKNOWN_DESTINATION:
            raise RefusedError(f"The PACS does not know the C-MOVE destination {self._move_to}")
        failed = code.get("NumberOfFailedSuboperations")
        # 0xB000 is also the answer when every image was stored, some with a warning.
        if failed or not (code.Status == 0 or (code.Status == 0xB000 and failed == 0)):
            how = f"C-MOVE to {self._move_to}" if self._move_to else "C-GET"
            raise BusyError(f"{how} failed with status 0x{code.Status:04X}")

    def close(self) -> None:
        if self._association is not None:
            self._association.release()

    def _associated(self, service: UID) -> Association:
        if self._association is None or not self._association.is_established:
            self._association = self._associate()
        if all(one.abstract_syntax != service for one in self._association.accepted_contexts):
            hint = "; try C-MOVE, with --move-to" if service == _GET else ""
            raise RefusedError(f"The PACS does not offer {service.name}{hint}")
        return self._association

    def _associate(self) -> Association:
        services = [_FIND, _MOVE if self._move_to else _GET]
        stored = [] if self._move_to else _storage_contexts()
        return self._requestor.associate([*map(build_context, services)], stored)


@contextmanager
def move_listener(
    address: DicomDestination, images: Path, timeout_seconds: float, tls: ServerTls | None
) -> Iterator[None]:
    """Receive the images of studies that have a folder in `images`, and refuse all others."""
    _quieten()
    ae = application_entity(address.ae_title, timeout_seconds)
    ae.maximum_pdu_size = PDU_BYTES
    ae.maximum_associations = 256
    try:
        server = ae.start_server(
            (address.host, address.port),
            block=False,
            ssl_context=tls_context(tls) if tls else None,
            contexts=[build_context(contexts.VERIFICATION)],
            evt_handlers=[
                (evt.EVT_CONN_OPEN, configure_socket, [timeout_seconds]),
                (evt.EVT_REQUESTED, _accept_storage),
                (evt.EVT_C_STORE, _store_moved, [images]),
            ],
        )
    except OSError as error:
        raise HabitusError(
            f"Cannot listen on {address.host}:{address.port}: {describe(error)}"
        ) from None
    assert server is not None
    try:
        yield
    finally:
        ae.shutdown()


def _quieten() -> None:
    """pynetdicom would format every identifier for its log."""
    _config.LOG_HANDLER_LEVEL = "none"
    _config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
    tags.silence_pydicom()


def _storage_contexts() -> list[PresentationContext]:
    """A context for each syntax lets the PACS send an image as it holds it. 128 are allowed."""
    plain = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
    syntaxes = dict.fromkeys([*plain, *contexts.LOSSLESS_SYNTAXES, *contexts.LOSSY_SYNTAXES])
    return [
        *(build_context(kept, syntax) for kept in contexts.KEPT_CLASSES for syntax in syntaxes),
        *(build_context(other, syntax) for other in _OTHER_CLASSES for syntax in plain),
    ]


def _identifier(level: str, keys: Mapping[str, str]) -> Dataset:
    identifier = dataset_of({"QueryRetrieveLevel": level, **keys})
    if not all(value.isascii() for value in keys.values()):
        identifier.SpecificCharacterSet = "ISO_IR 192"
    return identifier


def _is_pending(status: Dataset) -> bool:
    if "Status" not in status:
        raise BusyError(_NO_ANSWER)
    return code_to_category(status.Status) == STATUS_PENDING


def _accept_storage(event: evt.Event) -> None:
    request = event.assoc.requestor.primitive
    assert request is not None
    proposed = request.presentation_context_definition_list
    event.assoc.acceptor.supported_contexts = contexts.supported(proposed)


def _store(event: evt.Event, folder: Path) -> int:
    keep(folder, event.dataset, event.encoded_dataset())
    return 0


def _store_moved(event: evt.Event, images: Path) -> int:
    folder = place(images, tags.text(event.dataset, "StudyInstanceUID") or "")
    return _store(event, folder) if folder.is_dir() else _NOT_AUTHORIZED
