"""Opening an association with another DICOM node."""

from collections.abc import Sequence

from pynetdicom import build_role, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import A_ASSOCIATE
from pynetdicom.presentation import PresentationContext

from service.logs import describe
from service.node import wire
from service.node.delivery.transport import UnreachableError
from service.node.entity import application_entity, tls_context
from service.node.peers import DicomDestination

# What is asked of a peer that sends to a plain pynetdicom reader.
PDU_BYTES = 2**17


class Requestor:
    """Loads the certificates when made, so that a bad one shows before it is needed."""

    def __init__(self, peer: DicomDestination, calling_ae_title: str) -> None:
        self._peer = peer
        self._ae = application_entity(calling_ae_title, peer.timeout_seconds)
        self._tls = (tls_context(peer.tls), peer.host) if peer.tls else None

    def associate(
        self, sent: Sequence[PresentationContext], received: Sequence[PresentationContext] = ()
    ) -> Association:
        """`received` is what the peer may store with us, as in a C-GET.

        A peer that accepts no context at all has still answered, so that is left to the caller.
        """
        peer = self._peer
        classes = dict.fromkeys(str(context.abstract_syntax) for context in received)
        try:
            association = self._ae.associate(
                peer.host,
                peer.port,
                [*sent, *received],
                ae_title=peer.ae_title,
                max_pdu=PDU_BYTES,
                ext_neg=[build_role(sop_class, scp_role=True) for sop_class in classes],
                tls_args=self._tls,
                evt_handlers=[(evt.EVT_CONN_OPEN, wire.configure_socket, [peer.timeout_seconds])],
            )
        except OSError as error:
            raise UnreachableError(f"Cannot find {peer.host}: {describe(error)}") from None
        # pynetdicom leaves a rejection unread if the peer hangs up before this thread wakes.
        answer = association.acceptor.primitive or association.dul.peek_next_pdu()
        if isinstance(answer, A_ASSOCIATE) and answer.result:
            raise UnreachableError(
                f"The association was rejected: {answer.reason_str} "
                f"({self._ae.ae_title} calling {peer.ae_title}@{peer.host}:{peer.port})"
            )
        if not association.is_established and not association.rejected_contexts:
            hint = "; check the address and both sides' certificates" if self._tls else ""
            raise UnreachableError(f"No DICOM answer from {peer.host}:{peer.port}{hint}")
        wire.reserve_answers(association)
        return association
