"""The few header values that place an image in a study."""

import hashlib
import re
import zlib
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from pydicom.dataset import Dataset
from pydicom.tag import BaseTag, Tag
from pydicom.uid import UID, DeflatedExplicitVRLittleEndian
from pynetdicom.dsutils import split_dataset

from service.imaging.elements import HeaderParser

_LABELS = {
    "study_uid": "StudyInstanceUID",
    "patient_id": "PatientID",
    "patient_name": "PatientName",
    "accession": "AccessionNumber",
    "study_date": "StudyDate",
    "description": "StudyDescription",
    "modality": "Modality",
}
_SCANNER = ("Manufacturer", "ManufacturerModelName", "StationName")
_INSTANCE, _STUDY, _SERIES = map(Tag, ("SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"))
_LAST_TAG = int(_SERIES)
_MAX_INFLATED_BYTES = 2**24


@dataclass(frozen=True)
class Header:
    """`study_key` and `file_name` are safe in a path, whatever the header held.

    The key covers the patient ID, so two patients under one study UID are two studies.
    """

    study_key: str
    file_name: str
    dataset: Dataset

    def labels(self) -> dict[str, str]:
        """What the ledger shows and searches, by column."""
        parts = (_text(self.dataset, word)[:64] for word in _SCANNER)
        scanner = " ".join(filter(None, parts)) or "Unknown scanner"
        labels = {column: _text(self.dataset, word) for column, word in _LABELS.items()}
        return {**labels, "study_date": labels["study_date"][:16], "scanner": scanner}


def read_header(stream: BinaryIO, syntax: UID, parser: HeaderParser) -> Header:
    """Read from the start of a data set. Raises whatever pydicom does, on a broken one."""
    if syntax == DeflatedExplicitVRLittleEndian:
        # Only the start, since a small object can inflate to any size.
        start = stream.read(_MAX_INFLATED_BYTES)
        stream = BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(start, _MAX_INFLATED_BYTES))
    dataset = parser.parse(
        stream, syntax.is_little_endian, lambda tag, _vr, _length: int(tag) > _LAST_TAG
    )
    study, instance = _uid(dataset, _STUDY), _uid(dataset, _INSTANCE)
    if not study or not instance:
        raise ValueError("no study or instance UID")
    readable = study if re.fullmatch(r"[0-9][0-9.]{0,63}", study) else "study"
    return Header(
        study_key=f"{readable}-{_digest(study, _text(dataset, 'PatientID'))[:16]}",
        file_name=f"{_digest(_uid(dataset, _SERIES), instance)[:32]}.dcm",
        dataset=dataset,
    )


def read_spooled(path: Path) -> tuple[Header, str]:
    """The header of a file in the spool, and the AE title that sent it."""
    meta, offset = split_dataset(path)
    with path.open("rb") as stream:
        stream.seek(offset)
        header = read_header(stream, meta.TransferSyntaxUID, HeaderParser())
    return header, meta.SendingApplicationEntityTitle


def _uid(dataset: Dataset, tag: BaseTag) -> str:
    """From its bytes, since pydicom takes longer to convert a UID than to find it."""
    element = dataset.get_item(tag, keep_deferred=True)
    value: bytes = (element and element.value) or b""
    return value[:256].strip(b"\0 ").decode("latin-1")


def _text(dataset: Dataset, keyword: str) -> str:
    """A value that any database stores and indexes: printable, and of bounded length."""
    value = str(dataset.get(keyword) or "")[:256]
    if not value.isprintable():
        value = "".join(letter if letter.isprintable() else " " for letter in value)
    return value.strip()


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()
