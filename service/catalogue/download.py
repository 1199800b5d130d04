"""Download and unpack a zip file. A download that stops is resumed by the next."""

import shutil
import zipfile
import zlib
from http import HTTPStatus
from pathlib import Path

import requests
from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

from service.errors import HabitusError

_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 2**16


def download(url: str, archive: Path) -> None:
    """Add to `archive` what it lacks. It starts again if the server's file has changed."""
    validator = archive.with_suffix(".validator")
    have = archive.stat().st_size if archive.exists() and validator.exists() else 0
    headers = {"Accept-Encoding": "identity"}
    if have:
        headers |= {"Range": f"bytes={have}-", "If-Range": validator.read_text()}
    try:
        with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as reply:
            if have and reply.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return
            if not reply.ok:
                raise HabitusError(f"{archive.name}: the server answered {reply.status_code}")
            if reply.status_code != HTTPStatus.PARTIAL_CONTENT:
                have = 0
                archive.write_bytes(b"")
                validator.unlink(missing_ok=True)
                if stamp := reply.headers.get("ETag") or reply.headers.get("Last-Modified"):
                    validator.write_text(stamp)
            _append(reply, archive, have)
    except requests.RequestException as error:
        raise HabitusError(
            f"The download stopped ({type(error).__name__}). Run the command again to resume it"
        ) from None


def _append(reply: requests.Response, archive: Path, have: int) -> None:
    length = reply.headers.get("Content-Length")
    columns = (*Progress.get_default_columns(), DownloadColumn(), TransferSpeedColumn())
    with Progress(*columns) as progress, archive.open("ab") as file:
        total = have + int(length) if length else None
        task = progress.add_task("Downloading", total=total, completed=have)
        for chunk in reply.iter_content(_CHUNK_BYTES):
            progress.advance(task, file.write(chunk))


def unpack(archive: Path, folder: Path) -> None:
    """The zip file's own checksums prove the download. A damaged one is deleted."""
    try:
        with zipfile.ZipFile(archive) as content:
            if sum(one.file_size for one in content.infolist()) > shutil.disk_usage(folder).free:
                raise HabitusError(f"{archive.name} needs more room than {folder.parent} has")
            content.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError):
        discard(archive)
        raise HabitusError(f"{archive.name} arrived damaged. Run the command again") from None


def discard(archive: Path) -> None:
    archive.unlink()
    archive.with_suffix(".validator").unlink(missing_ok=True)
