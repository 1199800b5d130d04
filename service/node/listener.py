"""The C-STORE and C-ECHO SCP: who is let in, and for how long."""

import socket
import threading
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any, cast

from pynetdicom import _config, build_context, evt
from pynetdicom.association import Association
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from service.errors import HabitusError
from service.logs import describe, log
from service.node import contexts, meters, wire
from service.node.entity import application_entity, tls_context
from service.node.folder import DataFolder
from service.node.intake import Intake
from service.node.reception import Reception
from service.settings import Settings

# An A-ASSOCIATE-RJ's result, source and reason.
_UNKNOWN_CALLER = (1, 1, 3)
_UNKNOWN_CALLED = (1, 1, 7)
_TOO_MANY = (2, 3, 2)

# Connections that have not associated yet, or are about to be told that the node is full.
_SPARE_CONNECTIONS = 64


class Listener:
    """Binds its port when made, and accepts from `start` until `stop`."""

    def __init__(self, settings: Settings, folder: DataFolder, intake: Intake) -> None:
        self._settings, self._folder, self._intake = settings, folder, intake
        self._tls = tls_context(settings.tls) if settings.tls else None
        self._connections: dict[socket.socket, socket.socket] = {}
        self._admitted: set[Association] = set()
        self._changed = threading.Condition()
        _config.LOG_HANDLER_LEVEL = "none"
        ae = application_entity(settings.ae_title, settings.idle_seconds)
        ae.maximum_pdu_size = wire.MAX_PDU_BYTES
        ae.maximum_associations = settings.max_associations + _SPARE_CONNECTIONS
        try:
            self._server = _Server(
                ae,
                (str(settings.host), settings.port),
                settings.ae_title,
                [build_context(contexts.VERIFICATION)],
                request_handler=_Handler,
            )
        except OSError as error:
            raise HabitusError(
                f"Cannot listen on {settings.host}:{settings.port}: {describe(error)}"
            ) from None
        self._server.listener = self
        self.port = self._server.server_address[1]
        self._thread = threading.Thread(
            target=self._server.serve_forever, args=[0.1], name="listener", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def stop(self, grace_seconds: float = 0) -> None:
        """Accept nobody else, let open associations finish for a while, and then cut them off."""
        if self._thread.is_alive():
            self._server.stop()
        self._server.server_close()
        with self._changed:
            self._changed.wait_for(lambda: not self._admitted, grace_seconds)
            for handle in self._connections.values():
                with suppress(OSError):
                    handle.shutdown(socket.SHUT_RDWR)
            self._changed.wait_for(lambda: not self._connections)

    def let_in(self, link: socket.socket, host: str) -> bool:
        """Decide on a new connection before reading a byte of it."""
        allow, address = self._settings.allow, _address(host)
        if allow and not any(address in sender.address for sender in allow):
            log.warning("connection_refused", address=host, reason="Not on the allow-list")
            meters.ASSOCIATIONS.labels("denied").inc()
            return False
        with self._changed:
            if len(self._connections) >= self._settings.max_associations + _SPARE_CONNECTIONS:
                log.warning("connection_refused", address=host, reason="Too many connections")
                meters.ASSOCIATIONS.labels("busy").inc()
                return False
            # TLS takes the socket over, so a second handle is kept for cutting it off.
            self._connections[link] = link.dup()
        return True

    def serve(self, handler: RequestHandler) -> None:
        link = cast(socket.socket, handler.request)
        try:
            link.settimeout(self._settings.idle_seconds)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # A load balancer's probe closes without a word, and is worth no association.
            if link.recv(1, socket.MSG_PEEK):
                # The handshake is here, where a slow peer holds up no other.
                with self._tls.wrap_socket(link, server_side=True) if self._tls else link as ready:
                    handler.request = ready
                    self._associate(handler._create_association())
        except OSError as error:
            host = handler.client_address[0]
            log.warning("connection_failed", address=host, reason=describe(error))
        finally:
            link.close()
            with self._changed:
                self._connections.pop(link).close()
                self._changed.notify_all()

    def _associate(self, association: Association) -> None:
        reception = Reception(self._settings, self._folder, self._intake)
        association.bind(evt.EVT_REQUESTED, self._on_request, [reception])
        wire.take_over(association, reception.begin, reception.release_stale)
        try:
            wire.serve(association)
        finally:
            reception.close()
            with self._changed:
                self._admitted.discard(association)
        if reception.counts:
            log.info("association_closed", sender=reception.sender, **reception.counts)

    def _on_request(self, event: evt.Event, reception: Reception) -> None:
        association = event.assoc
        request = association.requestor.primitive
        assert request is not None
        reception.sender = request.calling_ae_title.strip()
        # pynetdicom swallows a handler's exception. Nothing is accepted unless this one ends well.
        association.acceptor.supported_contexts = []
        if refusal := self._refusal(association, reception.sender, request.called_ae_title.strip()):
            codes, reason = refusal
            address = association.requestor.address
            log.warning(
                "association_rejected", sender=reception.sender, address=address, reason=reason
            )
            meters.ASSOCIATIONS.labels("busy" if codes == _TOO_MANY else "denied").inc()
            association.acse.send_reject(*codes)
            association.kill()
            return
        meters.ASSOCIATIONS.labels("accepted").inc()
        proposed = request.presentation_context_definition_list
        association.acceptor.supported_contexts = contexts.supported(proposed)

    def _refusal(
        self, association: Association, calling: str, called: str
    ) -> tuple[tuple[int, int, int], str] | None:
        settings, address = self._settings, _address(association.requestor.address)
        if settings.allow and not any(
            sender.ae_title == calling and address in sender.address for sender in settings.allow
        ):
            return _UNKNOWN_CALLER, "Not on the allow-list"
        if settings.check_called_ae_title and called != settings.ae_title:
            return _UNKNOWN_CALLED, "Called another AE title"
        with self._changed:
            live = [other for other in self._admitted if not other.is_released]
            if len(live) >= settings.max_associations:
                return _TOO_MANY, "Too many associations"
            self._admitted.add(association)
        return None


def _address(host: str) -> IPv4Address | IPv6Address:
    """A listener on `::` sees an IPv4 peer as `::ffff:a.b.c.d`."""
    address = ip_address(host)
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


class _Server(ThreadedAssociationServer):
    daemon_threads = True
    request_queue_size = 128
    listener: Listener

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self.listener.let_in(request, client_address[0])

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Pass the exception to the thread's hook, which logs it without its text."""
        raise

    def service_actions(self) -> None:
        """pynetdicom forces a full garbage collection here, which stalls every association."""

    def stop(self) -> None:
        # pynetdicom's `shutdown` expects to find the server in its AE's list.
        self.ae._servers.append(self)
        self.shutdown()


class _Handler(RequestHandler):
    def handle(self) -> None:
        cast(_Server, self.server).listener.serve(self)
