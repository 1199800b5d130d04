"""The settings that describe other systems: who may send, and where results go."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    IPvAnyNetwork,
    SecretStr,
    field_validator,
    model_validator,
)


def _ae_title(text: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", text.strip()):
        raise ValueError("an AE title is 1 to 16 ASCII characters, with no backslash")
    return text.strip()


def _host_name(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+|\[[0-9a-fA-F:]+\]", text, re.ASCII):
        raise ValueError("must be a host name or address alone, such as habitus.example.org")
    return text


def _not_empty(value: object) -> object:
    if value == "":
        raise ValueError("is empty")
    return value


def _local_path(path: Path) -> Path:
    if not str(path).isprintable():
        raise ValueError("holds a control character; write a path with / or in single quotes")
    if os.name != "nt" and re.search(r"\\|^[A-Za-z]:/", str(path)):
        raise ValueError("is a Windows path; write this machine's path, with /")
    try:
        return path.expanduser().absolute()
    except RuntimeError:
        raise ValueError("starts with a home folder that does not exist") from None


AeTitle = Annotated[str, AfterValidator(_ae_title)]
HostName = Annotated[str, AfterValidator(_host_name)]
LocalPath = Annotated[Path, BeforeValidator(_not_empty), AfterValidator(_local_path)]
DicomKind = Literal["seg", "summary", "sr"]
Kind = Literal[DicomKind, "json"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Sender(Section):
    """A calling AE title, and the address or network that may use it."""

    ae_title: AeTitle
    address: IPvAnyNetwork


class ServerTls(Section):
    """The listener's certificate. With `ca`, a sender must show one that it signed."""

    certificate: LocalPath
    private_key: LocalPath
    ca: LocalPath | None = None


class ClientTls(Section):
    """Whom to trust instead of the usual authorities, and a certificate to show."""

    ca: LocalPath | None = None
    certificate: LocalPath | None = None
    private_key: LocalPath | None = None

    @model_validator(mode="after")
    def _pair(self) -> Self:
        if (self.certificate is None) != (self.private_key is None):
            raise ValueError("certificate and private_key go together")
        return self


class _Destination(Section):
    calling_ae_titles: tuple[AeTitle, ...] = ()
    flagged_only: bool = False


class _Remote(_Destination):
    timeout_seconds: float = Field(default=60, gt=0)
    tls: ClientTls | None = None


class DicomDestination(_Remote):
    type: Literal["dicom"] = "dicom"
    ae_title: AeTitle
    host: str = Field(pattern=r"^[\w.:-]+$")
    port: int = Field(ge=1, le=65535)
    objects: tuple[DicomKind, ...] = Field(default=("seg", "summary", "sr"), min_length=1)

    @classmethod
    def from_address(cls, address: str) -> Self:
        """Read `AET@HOST:PORT`."""
        match = re.fullmatch(r"(.+)@\[?([^@\[\]]+)\]?:(\d+)", address)
        try:
            if match:
                return cls(ae_title=match[1], host=match[2], port=int(match[3]))
        except ValueError:
            pass
        raise ValueError(f"{address!r} is not AET@HOST:PORT, such as PACS@10.0.0.5:104")


class HttpDestination(_Remote):
    url: HttpUrl
    authorization: SecretStr | None = None

    @field_validator("url")
    @classmethod
    def _no_login(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password:
            raise ValueError("put the login in authorization, not in the URL")
        return url

    @field_validator("authorization")
    @classmethod
    def _one_line(cls, value: SecretStr | None) -> SecretStr | None:
        if value is not None and not re.fullmatch(r"[!-~][ -~]*", value.get_secret_value()):
            raise ValueError("must be one line of ASCII, such as 'Bearer TOKEN'")
        return value

    @model_validator(mode="after")
    def _tls_is_used(self) -> Self:
        if self.tls is not None and self.url.scheme != "https":
            raise ValueError("tls needs an https URL")
        return self


class DicomWebDestination(HttpDestination):
    type: Literal["dicomweb"] = "dicomweb"
    objects: tuple[DicomKind, ...] = Field(default=("seg", "summary", "sr"), min_length=1)


class WebhookDestination(HttpDestination):
    type: Literal["webhook"] = "webhook"
    objects: tuple[Literal["json"]] = ("json",)


class FolderDestination(_Destination):
    type: Literal["folder"] = "folder"
    path: LocalPath
    objects: tuple[Kind, ...] = Field(default=("seg", "summary", "sr", "json"), min_length=1)
    group_readable: bool = False


Destination = Annotated[
    DicomDestination | DicomWebDestination | WebhookDestination | FolderDestination,
    Field(discriminator="type"),
]
