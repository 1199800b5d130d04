"""What every kind of destination has in common."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from service.errors import HabitusError

_DUPLICATE = 0x0111
_NOT_SUPPORTED = 0x0122


class UnreachableError(HabitusError):
    """The destination takes nothing at the moment."""


class BusyError(HabitusError):
    """The destination did not take this object, but may later."""


class RefusedError(HabitusError):
    """The destination will not take this object until somebody changes something."""


@dataclass(frozen=True)
class Parcel:
    """One file of one result."""

    path: Path
    study_key: str
    result_number: int


# Returns a warning, if the destination took the parcel with one.
Send = Callable[[Parcel], str | None]


class Transport(Protocol):
    def connect(self) -> AbstractContextManager[Send]:
        """Open a session for the parcels of one result."""

    def echo(self) -> None:
        """Raise a `HabitusError` unless the destination answers. No patient data is sent."""


def judge_store(status: int) -> str | None:
    """Turn a DICOM storage status into success, a warning or an error."""
    category = code_to_category(status)
    if category == STATUS_SUCCESS:
        return None
    # After a crash, the node repeats what it had not yet recorded as delivered.
    if category == STATUS_WARNING or status == _DUPLICATE:
        return f"Stored with status 0x{status:04X}"
    if status == _NOT_SUPPORTED or status & 0xFF00 == 0xA900:
        raise RefusedError(f"Refused with status 0x{status:04X}")
    raise BusyError(f"Failed with status 0x{status:04X}")
