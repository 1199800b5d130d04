"""What to audit, and how. Importing this loads no source, table or model."""

import re
from datetime import date, datetime, time
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from service.audit.hours import next_free, parse_hours, parse_weekdays
from service.node.peers import (
    AeTitle,
    ClientTls,
    DicomDestination,
    DicomWebDestination,
    LocalPath,
    Section,
)

Address = Path | DicomDestination | DicomWebDestination

_URL = re.compile(r"https?://", re.IGNORECASE)
_DICOM_ADDRESS = re.compile(r"[^/]+@[^/]+:\d*")


def is_folder(source: str) -> bool:
    return not (_URL.match(source) or _DICOM_ADDRESS.fullmatch(source))


def _day(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d{4})(?:(\d\d)(\d\d)|[-/.](\d\d?)[-/.](\d\d?))", value.strip())
    if match is None:
        raise ValueError(f"{value!r} is not a date with the year first, such as 2024-01-31")
    return date(*(int(part) for part in match.groups() if part))


def _modality(value: object) -> object:
    return value.strip().upper().replace("MRI", "MR") if isinstance(value, str) else value


Day = Annotated[date, BeforeValidator(_day)]
Modality = Annotated[Literal["CT", "MR"], BeforeValidator(_modality)]
Station = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class AuditOptions(Section):
    """What the command and a scheduled audit have in common."""

    source: str = Field(min_length=1)
    out: LocalPath
    modalities: tuple[Modality, ...] = Field(default=("CT", "MR"), min_length=1)
    stations: tuple[Station, ...] = ()
    sample: int | None = Field(default=None, ge=1)
    seed: int = 0
    pseudonym_key: LocalPath | None = None

    workers: int | None = Field(default=None, ge=1)
    studies_per_hour: float | None = Field(default=None, gt=0)
    exclude_hours: tuple[str, ...] = ()

    ae_title: AeTitle | None = None
    move_to: str | None = None
    send_back: bool = False
    timeout_seconds: float = Field(default=120, gt=0, le=86400)
    tls: ClientTls | None = None
    authorization: SecretStr | None = None

    @property
    def address(self) -> Address:
        remote = {"timeout_seconds": self.timeout_seconds, "tls": self.tls}
        if _URL.match(self.source):
            web = {"url": self.source, "authorization": self.authorization}
            return DicomWebDestination.model_validate(web | remote)
        if _DICOM_ADDRESS.fullmatch(self.source):
            return DicomDestination.from_address(self.source).model_copy(update=remote)
        return TypeAdapter[Path](LocalPath).validate_python(self.source)

    @field_validator("exclude_hours")
    @classmethod
    def _leave_time(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        next_free([parse_hours(text) for text in texts], datetime.now())
        return texts

    @field_validator("move_to")
    @classmethod
    def _listener(cls, address: str | None) -> str | None:
        if address is not None:
            ip_address(DicomDestination.from_address(address).host)
        return address

    @model_validator(mode="after")
    def _fit_the_source(self) -> Self:
        try:
            address = self.address
        except ValidationError as error:
            faults = (fault["msg"].removeprefix("Value error, ") for fault in error.errors())
            raise ValueError(f"the source: {'; '.join(faults)}") from None
        if self.move_to and not isinstance(address, DicomDestination):
            raise ValueError("C-MOVE needs a source of the form AET@HOST:PORT")
        if self.authorization and not isinstance(address, DicomWebDestination):
            raise ValueError("an authorization needs a DICOMweb source")
        if isinstance(address, Path) and (self.send_back or self.tls):
            raise ValueError("sending back and TLS need a PACS as the source, not a folder")
        return self


class Audit(AuditOptions):
    """One audit. Both days are included."""

    first_day: Day | None = None
    last_day: Day | None = None
    study_list: LocalPath | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise ValueError("the first day is after the last")
        return self


class ScheduledAudit(AuditOptions):
    """Runs at `at`, local time, on the days since its last run. The first run goes `days` back.

    Each run has a folder below `out`, named for its first and last day.
    """

    workers: int | None = Field(default=1, ge=1)
    at: time = time(2)
    weekdays: str = "Mon-Sun"
    days: int = Field(default=1, ge=1, le=36500)

    @field_validator("at", mode="before")
    @classmethod
    def _clock_time(cls, value: object) -> object:
        # Pydantic would read a bare number as seconds after midnight.
        if isinstance(value, int | float):
            raise ValueError('write the time as "02:00"')
        return re.sub(r"^(\d):", r"0\1:", value) if isinstance(value, str) else value

    @field_validator("weekdays")
    @classmethod
    def _days_of_the_week(cls, text: str) -> str:
        parse_weekdays(text)
        return text
