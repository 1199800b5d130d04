"""The settings, and where they come from: a flag, a `HABITUS_*` variable, or `habitus.toml`."""

import os
import re
import tomllib
from collections.abc import Mapping
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    IPvAnyAddress,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from service.analysis.settings import AnalysisSettings
from service.audit.options import ScheduledAudit, is_folder
from service.errors import HabitusError
from service.logs import Format, Level
from service.node.peers import (
    AeTitle,
    Destination,
    DicomDestination,
    HostName,
    LocalPath,
    Section,
    Sender,
    ServerTls,
)

_DEFAULT_FILE = Path("habitus.toml")
_PATH_KEYS = {
    "data_dir",
    "path",
    "certificate",
    "private_key",
    "ca",
    "models_dir",
    "out",
    "pseudonym_key",
}
_YEAR_SECONDS = 365 * 86400

Seconds = Annotated[float, Field(ge=0, le=_YEAR_SECONDS)]
PositiveSeconds = Annotated[float, Field(gt=0, le=_YEAR_SECONDS)]


class Settings(Section):
    """Every setting. Constructing this reads nothing; `load_settings` reads the sources."""

    data_dir: LocalPath = Field(default=Path("habitus-data"), validate_default=True)
    database_url: SecretStr | None = None
    log_level: Level = "info"
    log_format: Format = "text"

    ae_title: AeTitle = "HABITUS"
    host: IPvAnyAddress = IPv4Address("127.0.0.1")
    port: int = Field(default=11112, ge=0, le=65535)
    allow: tuple[Sender, ...] = ()
    check_called_ae_title: bool = False
    tls: ServerTls | None = None
    max_associations: int = Field(default=32, ge=1, le=256)
    idle_seconds: PositiveSeconds = 60
    max_object_mb: int = Field(default=4096, ge=1)
    min_free_mb: int = Field(default=1024, ge=0)
    quiet_seconds: Seconds = 60
    drain_seconds: Seconds = 30

    dashboard: bool = True
    http_host: IPvAnyAddress = IPv4Address("127.0.0.1")
    http_port: int = Field(default=8104, ge=0, le=65535)
    http_names: Annotated[tuple[HostName, ...], NoDecode] = ()
    http_tls: ServerTls | None = None

    workers: int = Field(default=2, ge=1)
    worker_timeout_seconds: PositiveSeconds = 900
    worker_memory_mb: int = Field(default=8192, ge=1)
    max_attempts: int = Field(default=3, ge=1)
    cluster: str | None = None
    analysis: AnalysisSettings = AnalysisSettings()
    audits: Mapping[str, ScheduledAudit] = {}

    send_to: Annotated[tuple[str, ...], NoDecode] = ()
    destinations: Mapping[str, Destination] = {}
    retry_seconds: PositiveSeconds = 5
    max_retry_seconds: PositiveSeconds = 600
    give_up_hours: float = Field(default=168, gt=0, le=365 * 24)
    keep_images_hours: float = Field(default=72, ge=0, le=100 * 365 * 24)

    @property
    def all_destinations(self) -> dict[str, Destination]:
        """The named destinations, and those of `send_to` under their addresses."""
        return {
            **{address: DicomDestination.from_address(address) for address in self.send_to},
            **self.destinations,
        }

    def back_off_seconds(self, failures: int) -> float:
        return min(self.retry_seconds * 2.0 ** min(failures - 1, 30), self.max_retry_seconds)

    @field_validator("send_to", "http_names", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return [part.strip() for part in value.split(",")] if isinstance(value, str) else value

    @field_validator("send_to")
    @classmethod
    def _addresses(cls, addresses: tuple[str, ...]) -> tuple[str, ...]:
        for address in addresses:
            DicomDestination.from_address(address)
        return addresses

    @model_validator(mode="after")
    def _closed_to_strangers(self) -> Self:
        if not self.host.is_loopback and not self.allow:
            raise ValueError(
                f"listening on {self.host} needs an allow-list: "
                "add an [[allow]] table with each sender's ae_title and address"
            )
        return self


def load_settings(config: Path | None = None, **overrides: object) -> Settings:
    """Read the settings. Overrides that are None count as not given.

    The file is `config`, or the one that `HABITUS_CONFIG` names, or `./habitus.toml` if it exists.
    """
    path = config or Path(os.environ.get("HABITUS_CONFIG") or _DEFAULT_FILE)
    optional = config is None and path == _DEFAULT_FILE
    from_file = {} if optional and not path.exists() else _read(path)
    # The analysis reads this variable itself, on the machine where it runs.
    if os.environ.get("HABITUS_MODELS_DIR") and isinstance(from_file.get("analysis"), dict):
        from_file["analysis"].pop("models_dir", None)

    class Sources(BaseSettings, Settings):
        model_config = SettingsConfigDict(
            env_prefix="HABITUS_", env_nested_delimiter="__", env_ignore_empty=True
        )

        @classmethod
        def settings_customise_sources(
            cls,
            settings_cls: type[BaseSettings],
            init_settings: PydanticBaseSettingsSource,
            env_settings: PydanticBaseSettingsSource,
            dotenv_settings: PydanticBaseSettingsSource,
            file_secret_settings: PydanticBaseSettingsSource,
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return init_settings, env_settings, InitSettingsSource(settings_cls, from_file)

    given: dict[str, Any] = {key: value for key, value in overrides.items() if value is not None}
    try:
        return Settings(**dict(Sources(**given)))
    except ValidationError as error:
        faults = "; ".join(_explain(fault) for fault in error.errors())
        raise HabitusError(f"Bad settings{f' ({path})' if from_file else ''}: {faults}") from None
    except SettingsError as error:
        raise HabitusError(f"A HABITUS_* variable must hold JSON: {error}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise HabitusError(f"Cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise HabitusError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        escape = any(word in str(error) for word in ("Unescaped", "hex value"))
        hint = "; write a path with / or in single quotes" if escape else ""
        raise HabitusError(f"{path} is not valid TOML: {error}{hint}") from None
    return _anchor_paths(table, path.absolute().parent)


def _anchor_paths(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make relative paths start at the file, so that they do not depend on who reads it."""
    for key, value in table.items():
        if isinstance(value, dict):
            _anchor_paths(value, folder)
        # An empty value, a home folder and a drive letter are left for validation.
        elif _is_path(key, value) and re.match(r"[^~](?!:)", value):
            table[key] = str(folder / value)
    return table


def _is_path(key: str, value: object) -> bool:
    return isinstance(value, str) and (key in _PATH_KEYS or (key == "source" and is_folder(value)))


def _explain(fault: ErrorDetails) -> str:
    where = [str(part) for part in fault["loc"]]
    if where[:1] == ["destinations"]:
        del where[2:3]  # The destination's type, which is no key.
    message = {
        "extra_forbidden": "no such setting",
        "union_tag_not_found": "needs a type: dicom, dicomweb, webhook or folder",
    }.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return f"{'.'.join(where)}: {message}" if where else message
