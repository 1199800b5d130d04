"""The few header values that place an image in a study."""

import hashlib
import re
import zlib
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset
from pydicom.tag import Tag
from pydicom.uid import UID, DeflatedExplicitVRLittleEndian
from pynetdicom.dsutils import split_dataset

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
_TAGS = [
    Tag(word) for word in (*_LABELS.values(), *_SCANNER, "SeriesInstanceUID", "SOPInstanceUID")
]
_LAST_TAG = int(max(_TAGS))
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


def read_header(stream: BinaryIO, syntax: UID) -> Header:
    """Read from the start of a data set. Raises whatever pydicom does, on a broken one."""
    if syntax == DeflatedExplicitVRLittleEndian:
        # Only the start, since a small object can inflate to any size.
        start = stream.read(_MAX_INFLATED_BYTES)
        stream = BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(start, _MAX_INFLATED_BYTES))
    dataset = read_dataset(
        stream,
        syntax.is_implicit_VR,
        syntax.is_little_endian,
        stop_when=lambda tag, _vr, _length: int(tag) > _LAST_TAG,
        specific_tags=[*_TAGS],
    )
    study, instance = _text(dataset, "StudyInstanceUID"), _text(dataset, "SOPInstanceUID")
    if not study or not instance:
        raise ValueError("no study or instance UID")
    readable = study if re.fullmatch(r"[0-9][0-9.]{0,63}", study) else "study"
    return Header(
        study_key=f"{readable}-{_digest(study, _text(dataset, 'PatientID'))[:16]}",
        file_name=f"{_digest(_text(dataset, 'SeriesInstanceUID'), instance)[:32]}.dcm",
        dataset=dataset,
    )


def read_spooled(path: Path) -> tuple[Header, str]:
    """The header of a file in the spool, and the AE title that sent it."""
    meta, offset = split_dataset(path)
    with path.open("rb") as stream:
        stream.seek(offset)
        return read_header(stream, meta.TransferSyntaxUID), meta.SendingApplicationEntityTitle


def _text(dataset: Dataset, keyword: str) -> str:
    """A value that any database stores and indexes: printable, and of bounded length."""
    value = str(dataset.get(keyword) or "")[:256]
    return "".join(letter if letter.isprintable() else " " for letter in value).strip()


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()
