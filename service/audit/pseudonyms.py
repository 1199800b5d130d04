"""Keyed pseudonyms. The same key gives the same pseudonyms in every audit and every release."""

import hmac
from dataclasses import dataclass, field
from pathlib import Path

from service.audit.rows import Row
from service.errors import HabitusError
from service.logs import describe

_LEAST_KEY_BYTES = 16
_PREFIXES = {
    "patient_id": "patient",
    "accession_number": "accession",
    "study_uid": "study",
    "series_uid": "series",
}
# Free text, or exact enough to find the patient by.
_DROPPED = ("study_date", "patient_id_issuer", "folder", "series_description")


@dataclass(frozen=True)
class Pseudonyms:
    """Without a key, everything stays as it is."""

    key: bytes | None = field(default=None, repr=False)

    @classmethod
    def from_file(cls, path: Path | None) -> "Pseudonyms":
        if path is None:
            return cls()
        try:
            # An editor's line end or byte order mark must not change every pseudonym.
            key = path.read_bytes().removeprefix(b"\xef\xbb\xbf").strip()
        except OSError as error:
            raise HabitusError(f"Cannot read {path}: {describe(error)}") from None
        if len(key) < _LEAST_KEY_BYTES:
            raise HabitusError(
                f"The key in {path} is shorter than {_LEAST_KEY_BYTES} characters; "
                "make one with: openssl rand -hex 32"
            )
        return cls(key)

    def of(self, kind: str, value: str) -> str:
        if self.key is None:
            return value
        digest = hmac.digest(self.key, f"{kind}:{value}".encode(), "sha256")
        return f"{kind}-{digest.hex()[:24]}"

    def apply(self, row: Row) -> Row:
        if self.key is None:
            return row
        hidden = {column: value for column, value in row.items() if column not in _DROPPED}
        if "patient_id" in row and "patient_id_issuer" in row:
            hidden["patient_id"] = f"{row['patient_id']}\\{row['patient_id_issuer']}"
        return hidden | {
            column: self.of(kind, hidden[column])
            for column, kind in _PREFIXES.items()
            if column in row
        }
