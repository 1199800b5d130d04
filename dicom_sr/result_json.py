"""A result as JSON."""

from functools import cache
from typing import TYPE_CHECKING

from dicom_sr.errors import ResultError
from dicom_sr.results import StudyResult

if TYPE_CHECKING:
    from pydantic import TypeAdapter


@cache
def _adapter() -> "TypeAdapter[StudyResult]":
    from pydantic import TypeAdapter  # slow to import, and a reader of SRs never needs it

    return TypeAdapter(StudyResult)


def to_json(result: StudyResult, indent: int | None = 2) -> str:
    """Every field of the result. What was not measured is null."""
    return _adapter().dump_json(result, indent=indent).decode()


def from_json(text: str | bytes) -> StudyResult:
    """The result that `to_json` wrote. Fields that a later version added are ignored."""
    from pydantic import ValidationError

    try:
        return _adapter().validate_json(text)
    except ValidationError as error:
        # Pydantic's own message quotes the input.
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the top level"
        raise ResultError(f"Not a Habitus result: {first['msg']} at {where}") from None
