"""Everything that reaches into pynetdicom's internals.

pynetdicom negotiates, and runs the upper layer's state machine. Left alone it also reads 4 kB at a
time, copies each PDU several times, holds an object of any size in memory, and hands each message
between two threads that poll. Here, the thread that reads the socket streams each data set to a
sink and answers at once.
"""

import select
import socket
import ssl
import struct
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from typing import Any, Protocol, cast

from pydicom.filereader import data_element_generator
from pydicom.uid import UID
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dul import DULServiceProvider
from pynetdicom.events import Event
from pynetdicom.pdu import P_DATA_TF
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.transport import AssociationSocket

MAX_PDU_BYTES = 2**20

_MAX_COMMAND_BYTES = 2**16
# A PDU's type and length; the length, presentation context and control header of a value in it.
_PDU_HEADER, _VALUE_HEADER = struct.Struct(">BxI"), struct.Struct(">IBB")
_P_DATA_TF, _DATA_TRANSFER = 0x04, "Sta6"
_COMMAND, _LAST = 1, 2
_C_STORE, _C_ECHO, _RESPONSE, _NO_DATA_SET = 0x0001, 0x0030, 0x8000, 0x0101
_CLASS, _FIELD, _MESSAGE_ID, _ANSWERED_ID = 0x0002, 0x0100, 0x0110, 0x0120
_DATA_SET_TYPE, _STATUS, _ERROR_COMMENT, _INSTANCE = 0x0800, 0x0900, 0x0902, 0x1000
_INVALID_PDU, _CONNECTION_CLOSED = "Evt19", "Evt17"


@dataclass(frozen=True)
class Answer:
    status: int = 0x0000
    comment: str = ""


@dataclass(frozen=True)
class StoreRequest:
    sop_class: UID
    sop_instance: bytes
    syntax: UID


class Sink(Protocol):
    """Takes the data set of one C-STORE. Neither method may raise."""

    def write(self, fragment: memoryview) -> None: ...

    def finish(self) -> Answer: ...


def take_over(
    association: Association, on_store: Callable[[StoreRequest], Sink], on_echo: Callable[[], None]
) -> None:
    """Serve C-STORE and C-ECHO on an accepting association that has not started yet."""
    assert association.dul.socket is not None
    association.dul.socket.__class__ = _Socket
    association.dul.__class__ = _Provider
    association.dul._run_loop_delay = 0.0001
    association.dimse = _Service(association, on_store, on_echo)


def serve(association: Association) -> None:
    """Run an association, and return when both of its threads have ended."""
    association.dul.daemon = True
    association.start()
    association.join()
    association.dul.join()


def reserve_answers(association: Association) -> None:
    """On a requesting association, leave each response to the thread that waits for it.

    pynetdicom pauses its own reader for a request, but on a busy machine that reader can slip past
    the pause and discard the response, and the request then times out.
    """
    association.dimse.__class__ = _Requests


def configure_socket(event: Event, timeout_seconds: float) -> None:
    """pynetdicom leaves a connected socket with no timeout, so a stalled peer would hang it."""
    assert event.assoc.dul.socket is not None and event.assoc.dul.socket.socket is not None
    link = event.assoc.dul.socket.socket
    link.settimeout(timeout_seconds)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def pad(value: bytes, filler: bytes = b"\0") -> bytes:
    """DICOM values have an even length."""
    return value + filler * (len(value) % 2)


class _Requests(DIMSEServiceProvider):
    def get_msg(self, block: bool = False) -> Any:
        return super().get_msg(block) if block else (None, None)


class _Provider(DULServiceProvider):
    def _read_pdu_data(self) -> None:
        """Serve data for as long as it keeps coming, and leave all else to the state machine."""
        link, service = cast(_Socket, self.socket), cast(_Service, self.assoc.dimse)
        while self.state_machine.current_state == _DATA_TRANSFER and self.event_queue.empty():
            try:
                header = link.read(_PDU_HEADER.size)
                kind, length = _PDU_HEADER.unpack(header)
                if kind != _P_DATA_TF:
                    link.unread = header
                    break
                values = link.read(length)
            except OSError:
                self.event_queue.put(_CONNECTION_CLOSED)
                return
            service.receive_values(memoryview(values))
            self._idle_timer.restart()
            if self._kill_thread or self._has_work() or not link.ready:
                return
        super()._read_pdu_data()

    def _has_work(self) -> bool:
        return not (self.event_queue.empty() and self.to_provider_queue.empty())

    def kill_dul(self) -> None:
        super().kill_dul()
        # Without this, a connection that closed before its request fills a place until a timeout.
        if self.assoc.requestor.primitive is None:
            self.to_user_queue.put(None)  # type: ignore[arg-type]


class _Socket(AssociationSocket):
    # A PDU's header that has been looked at, for pynetdicom to read again.
    unread: bytearray | None = None

    @property
    def ready(self) -> bool:
        """Wait for bytes, where the original looks once and sleeps."""
        link = self.socket
        if link is None or not self._is_connected:
            return False
        if isinstance(link, ssl.SSLSocket) and link.pending():
            return True
        poller = select.poll()
        try:
            poller.register(link, select.POLLIN)
        except ValueError:
            self.event_queue.put(_CONNECTION_CLOSED)
            return False
        return bool(poller.poll(5 if self.event_queue.empty() else 0))

    def recv(self, nr_bytes: int) -> bytearray:
        """A short result makes pynetdicom close the connection."""
        header, self.unread = self.unread, None
        try:
            return header or self.read(nr_bytes)
        except ConnectionError:
            return bytearray()

    def read(self, nr_bytes: int) -> bytearray:
        link = self.socket
        if link is None or nr_bytes > MAX_PDU_BYTES:
            raise ConnectionAbortedError
        content = bytearray(nr_bytes)
        rest = memoryview(content)
        while rest:
            _acknowledge_promptly(link)
            count = link.recv_into(rest)
            if not count:
                raise ConnectionResetError
            rest = rest[count:]
        return content


def _acknowledge_promptly(link: socket.socket) -> None:
    """A sender that uses Nagle's algorithm otherwise waits 40 ms for each image."""
    if hasattr(socket, "TCP_QUICKACK"):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


class _Service(DIMSEServiceProvider):
    def __init__(
        self,
        association: Association,
        on_store: Callable[[StoreRequest], Sink],
        on_echo: Callable[[], None],
    ) -> None:
        super().__init__(association)
        self._on_store, self._on_echo = on_store, on_echo
        self._encoded = bytearray()
        self._command: dict[int, bytes] = {}
        self._sink: Sink | None = None

    def get_msg(self, block: bool = False) -> tuple[None, None]:
        """The association's own thread has only a release or an abort left to wait for."""
        inbox = self.dul.to_user_queue
        with inbox.not_empty:
            inbox.not_empty.wait_for(lambda: inbox.queue, timeout=0.1)
        return None, None

    def receive_primitive(self, primitive: P_DATA) -> None:
        self.receive_values(memoryview(P_DATA_TF(primitive).encode())[_PDU_HEADER.size :])

    def receive_values(self, values: memoryview) -> None:
        """Take the content of one P-DATA-TF."""
        try:
            while values:
                length, context_id, control = _VALUE_HEADER.unpack_from(values)
                end = 4 + length
                if not _VALUE_HEADER.size <= end <= len(values):
                    raise ValueError("a value that does not fit its PDU")
                self._receive(context_id, control, values[_VALUE_HEADER.size : end])
                values = values[end:]
        except (ValueError, LookupError, EOFError, struct.error):
            self.dul.event_queue.put(_INVALID_PDU)

    def _receive(self, context_id: int, control: int, fragment: memoryview) -> None:
        if bool(control & _COMMAND) != (self._sink is None):
            raise ValueError("a fragment out of turn")
        if self._sink is not None:
            self._sink.write(fragment)
            if control & _LAST:
                sink, self._sink = self._sink, None
                self._answer(context_id, sink.finish())
            return
        self._encoded += fragment
        if len(self._encoded) > _MAX_COMMAND_BYTES:
            raise ValueError("an endless command")
        if control & _LAST:
            self._begin(context_id)

    def _begin(self, context_id: int) -> None:
        elements = data_element_generator(BytesIO(self._encoded), True, True)
        self._command = {int(element.tag): element.value or b"" for element in elements}
        self._encoded.clear()
        context = self.assoc._accepted_cx[context_id]
        request = self._number(_FIELD), self._number(_DATA_SET_TYPE) != _NO_DATA_SET
        if request == (_C_ECHO, False):
            self._on_echo()
            self._answer(context_id, Answer())
        elif request == (_C_STORE, True):
            sop_class = UID(self._command[_CLASS].rstrip(b"\0 ").decode("ascii"))
            if sop_class != context.abstract_syntax:
                raise ValueError("a class that this context was not accepted for")
            instance = self._command[_INSTANCE][:64]
            self._sink = self._on_store(
                StoreRequest(sop_class, instance, context.transfer_syntax[0])
            )
        else:
            raise ValueError("a service that is not offered")

    def _number(self, tag: int) -> int:
        return int.from_bytes(self._command[tag], "little")

    def _answer(self, context_id: int, answer: Answer) -> None:
        values = {
            _CLASS: self._command[_CLASS],
            _FIELD: struct.pack("<H", self._number(_FIELD) | _RESPONSE),
            _ANSWERED_ID: self._command[_MESSAGE_ID],
            _DATA_SET_TYPE: struct.pack("<H", _NO_DATA_SET),
            _STATUS: struct.pack("<H", answer.status),
            _ERROR_COMMENT: pad(answer.comment.encode("ascii", "replace")[:64], b" "),
            _INSTANCE: self._command.get(_INSTANCE, b""),
        }
        body = b"".join(_element(tag, pad(value)) for tag, value in values.items() if value)
        command = _element(0x0000, struct.pack("<I", len(body))) + body
        limit = self.maximum_pdu_size
        step = max(limit - _VALUE_HEADER.size, 1) if limit else len(command)
        for start in range(0, len(command), step):
            control = _COMMAND | (_LAST if start + step >= len(command) else 0)
            fragment = command[start : start + step]
            value = _VALUE_HEADER.pack(len(fragment) + 2, context_id, control) + fragment
            # This is the upper layer's own thread, so nothing else is writing.
            cast(_Socket, self.dul.socket).send(_PDU_HEADER.pack(_P_DATA_TF, len(value)) + value)


def _element(tag: int, value: bytes) -> bytes:
    return struct.pack("<HHI", 0x0000, tag, len(value)) + value
