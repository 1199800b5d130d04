"""Who made an object, and the UIDs that follow from that."""

import json
import uuid
from dataclasses import dataclass

from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import (
    UID,
    Comprehensive3DSRStorage,
    SecondaryCaptureImageStorage,
    SegmentationStorage,
)

from dicom_sr import codes
from dicom_sr.sources import text

PRODUCT = "Habitus"

_NAMESPACE = uuid.UUID("6f0d6a5e-3c0b-4b7e-9a55-1d8f2c7e4b19")
_SOP_CLASSES = (Comprehensive3DSRStorage, SegmentationStorage, SecondaryCaptureImageStorage)


def derive_uid(*parts: str | int) -> UID:
    """The UID, in the 2.25 form of a name-based UUID, that these parts always give."""
    return UID(f"2.25.{uuid.uuid5(_NAMESPACE, json.dumps(parts)).int}")


def instance_uid(series_uid: str) -> UID:
    """Each of our series has one instance, whose UID follows from that of the series."""
    return derive_uid("instance", series_uid)


@dataclass(frozen=True)
class Provenance:
    """`identity` digests everything that shapes the content, so equal content gets equal UIDs.

    `title` is the SR's document title. Some viewers show the standard one as an empty viewport.
    """

    identity: str
    software_version: str
    title: Code = codes.TITLE

    def uid(self, *parts: str | int) -> UID:
        return derive_uid(self.identity, *parts)


def is_own(dataset: Dataset) -> bool:
    """Whether this header is that of an SR, SEG or summary that Habitus wrote.

    Either the equipment or the pair of UIDs is proof, so an object is still known after an archive
    has replaced the other. Patient and study fields play no part.
    """
    try:
        return _is_own(dataset)
    except Exception:  # pydicom has no base error for a malformed value, and ours have none
        return False


def _is_own(dataset: Dataset) -> bool:
    if text(dataset, "SOPClassUID") not in _SOP_CLASSES:
        return False
    if dataset.get("Manufacturer") == dataset.get("ManufacturerModelName") == PRODUCT:
        return True
    return bool(
        dataset.get("SOPInstanceUID") == instance_uid(str(dataset.get("SeriesInstanceUID")))
    )
