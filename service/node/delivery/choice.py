"""The transport for each kind of destination."""

from service.node.delivery.dimse import DimseTransport
from service.node.delivery.directory import FolderTransport
from service.node.delivery.http import DicomWebTransport, WebhookTransport
from service.node.delivery.transport import Transport
from service.node.peers import (
    Destination,
    DicomDestination,
    DicomWebDestination,
    FolderDestination,
    WebhookDestination,
)


def transport_for(destination: Destination, ae_title: str) -> Transport:
    match destination:
        case DicomDestination():
            return DimseTransport(destination, ae_title)
        case DicomWebDestination():
            return DicomWebTransport(destination)
        case WebhookDestination():
            return WebhookTransport(destination)
        case FolderDestination():
            return FolderTransport(destination)
