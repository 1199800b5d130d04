"""Finding DICOM files and reading their headers."""

import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.tag import BaseTag

from service.imaging import tags
from service.imaging.elements import HeaderParser
from service.imaging.errors import ImagingError
from service.imaging.limits import MAX_STUDY_FRAMES
from service.imaging.pixels import UNDEFINED_LENGTH, PixelData, inflate, locate

STUDY_TOO_LARGE = f"The study has more images than the limit of {MAX_STUDY_FRAMES:,}"

_PIXEL_DATA = 0x7FE00010
_FLOAT_PIXEL_DATA = 0x7FE00008
_DAMAGED = "The DICOM header is damaged or cut short"
# Leading zeros break the standard, but are common and harmless.
_UID = re.compile(r"(?=.{1,64}$)[0-9]+(\.[0-9]+)*")
# Without a preamble, a file opens with a low element of group 0002 or 0008.
_BARE_START = re.compile(rb"[\x02\x08]\x00[\x00-\x18]\x00(?:[A-Z]{2}|.\x00\x00\x00)", re.DOTALL)


class Problem(StrEnum):
    NOT_DICOM = "not_dicom"
    DICOMDIR = "dicomdir"
    DAMAGED = "damaged"

    @property
    def stray(self) -> bool:
        """Whether the file was never an instance, so that nothing is lost by leaving it out."""
        return self is not Problem.DAMAGED


class UnreadableError(ImagingError):
    def __init__(self, reason: str, problem: Problem = Problem.DAMAGED) -> None:
        super().__init__(reason)
        self.problem = problem


@dataclass(frozen=True)
class Unreadable:
    path: Path
    reason: str
    problem: Problem

    @property
    def stray(self) -> bool:
        return self.problem.stray


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class Instance:
    """One file's header. Its UIDs hold only digits and single dots, so are safe as file names.

    `pixels` is where to find the pixel data, or else the reason why it cannot be read.
    """

    path: Path = field(repr=False)
    dataset: Dataset = field(repr=False)
    study_uid: str
    series_uid: str
    sop_uid: str
    patient_id: str = field(repr=False)
    pixels: PixelData | str = field(repr=False)

    @property
    def frame_count(self) -> int:
        return 1 if isinstance(self.pixels, str) else self.pixels.frames


@dataclass(frozen=True)
class _Parsers:
    meta: HeaderParser = field(default_factory=HeaderParser)
    body: HeaderParser = field(default_factory=HeaderParser)


def find_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Every file at or below these paths, once, in a fixed order. Links are followed.

    A path that is missing or cannot be listed is passed on, for reading to report.
    """
    seen: set[str] = set()
    pending = [Path(path) for path in paths][::-1]
    while pending:
        path = pending.pop()
        if (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        try:
            pending.extend(sorted(path.iterdir(), reverse=True))
        except OSError:
            yield path


def read_each(files: Iterable[Path | Instance]) -> Iterator[Instance | Unreadable]:
    """The header of each file. One that has been read before is passed on."""
    parsers = _Parsers()
    tags.silence_pydicom()
    for file in files:
        if isinstance(file, Instance):
            yield file
            continue
        try:
            yield _read_file(file, parsers)
        except UnreadableError as error:
            yield Unreadable(file, str(error), error.problem)


def read_instances(files: Iterable[Path | Instance]) -> tuple[list[Instance], list[Unreadable]]:
    """Read the headers of these files. Of a study past the size limit, no more are kept."""
    instances: list[Instance] = []
    unreadable: list[Unreadable] = []
    frames: Counter[str] = Counter()
    for found in read_each(files):
        if isinstance(found, Unreadable):
            unreadable.append(found)
        elif frames[found.study_uid] > MAX_STUDY_FRAMES:
            unreadable.append(Unreadable(found.path, STUDY_TOO_LARGE, Problem.DAMAGED))
        else:
            frames[found.study_uid] += found.frame_count
            instances.append(found)
    return instances, unreadable


def read_instance(path: Path) -> Instance:
    """Read one header, or raise `UnreadableError`."""
    tags.silence_pydicom()
    return _read_file(path, _Parsers())


def _read_file(path: Path, parsers: _Parsers) -> Instance:
    try:
        if not path.is_file() and path.exists() and not path.is_dir():
            raise UnreadableError("Not a regular file", Problem.NOT_DICOM)
        with path.open("rb") as file:
            return _read(file, path, parsers)
    except UnreadableError:
        raise
    except ImagingError as error:
        raise UnreadableError(str(error)) from None
    except OSError as error:  # pydicom raises it too, with no errno, for a broken sequence
        reason = f"The file cannot be read: {error.strerror}" if error.errno else _DAMAGED
        raise UnreadableError(reason) from None
    except Exception:  # pydicom has no base error for a malformed file
        raise UnreadableError(_DAMAGED) from None


def _read(file: BinaryIO, path: Path, parsers: _Parsers) -> Instance:
    meta = _read_meta(file, parsers.meta)
    syntax = uid.UID(tags.text(meta, "TransferSyntaxUID") or "")
    deflated_at = file.tell() if syntax == uid.DeflatedExplicitVRLittleEndian else None
    body = file if deflated_at is None else inflate(file)
    dataset, pixel_length = _read_header(body, syntax, parsers.body)
    if not syntax:
        implicit = dataset.original_encoding[0]
        syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        meta.TransferSyntaxUID = syntax
    dataset.file_meta = meta

    pixels: PixelData | str = "The file is cut short, or holds no integer pixel data"
    if pixel_length is not None:
        try:
            pixels = locate(dataset, syntax, body, pixel_length, path, deflated_at)
        except ImagingError as error:
            pixels = str(error)
    return Instance(
        path=path,
        dataset=dataset,
        study_uid=_uid(dataset, "StudyInstanceUID"),
        series_uid=_uid(dataset, "SeriesInstanceUID"),
        sop_uid=_uid(dataset, "SOPInstanceUID"),
        patient_id="\\".join(tags.texts(dataset, "PatientID")),
        pixels=pixels,
    )


def _read_meta(file: BinaryIO, parser: HeaderParser) -> FileMetaDataset:
    start = file.read(132)
    if start[128:] != b"DICM":
        if not _BARE_START.match(start):
            raise UnreadableError("Not a DICOM file", Problem.NOT_DICOM)
        file.seek(0)
    meta = FileMetaDataset(parser.parse(file, True, lambda tag, _vr, _length: tag >> 16 != 2))
    if tags.text(meta, "MediaStorageSOPClassUID") == uid.MediaStorageDirectoryStorage:
        raise UnreadableError("A DICOMDIR, which only lists other files", Problem.DICOMDIR)
    return meta


def _read_header(
    body: BinaryIO, syntax: uid.UID, parser: HeaderParser
) -> tuple[Dataset, int | None]:
    """The elements before the pixel data, and its length. `body` is left at its first byte."""
    start = body.tell()
    size = body.seek(0, io.SEEK_END)
    body.seek(start)
    pixels: list[tuple[int, int]] = []

    def at_end(tag: BaseTag, _vr: str | None, length: int) -> bool:
        number = int(tag)
        if number == _PIXEL_DATA:
            pixels.append((body.tell(), length))
        return number >= _FLOAT_PIXEL_DATA or (
            length != UNDEFINED_LENGTH and body.tell() + length > size
        )

    dataset = parser.parse(body, syntax != uid.ExplicitVRBigEndian, at_end)
    if not pixels:
        return dataset, None
    offset, length = pixels[-1]
    body.seek(offset)
    return dataset, length


def _uid(dataset: Dataset, keyword: str) -> str:
    value = tags.text(dataset, keyword)
    if value is None:
        raise UnreadableError(f"The header has no {keyword}, or is cut short")
    if not _UID.fullmatch(value):
        raise UnreadableError(f"The {keyword} is not a valid UID")
    return value
