"""Opens the PACS that an audit names."""

from contextlib import closing

from service.audit.options import Audit
from service.audit.sources.archive import Archive
from service.audit.sources.dimse import DimseArchive
from service.audit.sources.web import WebArchive
from service.node.peers import DicomDestination, DicomWebDestination


def connect(
    address: DicomDestination | DicomWebDestination, audit: Audit, ae_title: str
) -> closing[Archive]:
    if isinstance(address, DicomWebDestination):
        return closing(WebArchive(address))
    move_to = audit.move_to and DicomDestination.from_address(audit.move_to).ae_title
    return closing(DimseArchive(address, ae_title, move_to))
