"""What a PACS offers, whether by DIMSE or by DICOMweb."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from pydicom import Dataset

from service.audit.studies import Facts
from service.imaging import tags

Level = Literal["STUDY", "SERIES", "IMAGE"]
UNIQUE_KEYS = {
    "STUDY": "StudyInstanceUID",
    "SERIES": "SeriesInstanceUID",
    "IMAGE": "SOPInstanceUID",
}

# Our own cap on an answer. It bounds our memory, and the work that one query gives the PACS.
MOST_MATCHES = 2000


@dataclass(frozen=True)
class Answer:
    """`cut` means that there are more matches. An archive can also cut without saying so."""

    matches: Sequence[Facts]
    cut: bool = False


class Archive(Protocol):
    """Raises the errors of `service.node.delivery.transport`. It connects when it needs to."""

    def find(self, level: Level, keys: Mapping[str, str]) -> Answer:
        """Match on the keys that have a value, and ask for them all."""

    def retrieve(self, uids: Sequence[str], folder: Path) -> None:
        """Fetch a study, series or image, given its UIDs from the study's down, into `folder`."""

    def close(self) -> None: ...


def place(folder: Path, uid: str) -> Path:
    """Where a study, series or image goes in its parent's folder. Any text makes a safe name."""
    return folder / hashlib.sha256(uid.encode(errors="replace")).hexdigest()[:32]


def keep(folder: Path, image: Dataset, content: bytes) -> None:
    """Put an image into its study's folder, which must exist."""
    series = place(folder, tags.text(image, "SeriesInstanceUID") or "")
    series.mkdir(exist_ok=True)
    place(series, tags.text(image, "SOPInstanceUID") or "").write_bytes(content)
