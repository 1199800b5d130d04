"""Where a file keeps its pixels, and decoding one frame without parsing the header again."""

import io
import struct
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, uid
from pydicom.encaps import get_frame

from service.imaging import tags
from service.imaging.codecs import SYNTAXES, TRUNCATED, Encoding, Stored, decode_frame
from service.imaging.errors import ImagingError
from service.imaging.limits import MAX_INFLATED_BYTES, MAX_MATRIX, MAX_SERIES_FRAMES

UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM = struct.Struct("<LL")
_ITEM_TAG = 0xE000FFFE
_DELIMITER_TAG = 0xE0DDFFFE


@dataclass(frozen=True, kw_only=True, eq=False, slots=True)
class PixelData:
    """The pixel data of one file. In a deflated file, `offset` counts from `deflated_at`."""

    path: Path
    encoding: Encoding
    offset: int
    deflated_at: int | None
    fragments: tuple[list[int], list[int]] | None
    frames: int


def inflate(file: BinaryIO) -> BinaryIO:
    """The rest of a deflated file."""
    body = zlib.decompressobj(-zlib.MAX_WBITS).decompress(
        file.read(MAX_INFLATED_BYTES), MAX_INFLATED_BYTES
    )
    if len(body) == MAX_INFLATED_BYTES:
        raise ImagingError(f"The deflated file holds more than {MAX_INFLATED_BYTES >> 20} MiB")
    return io.BytesIO(body)


def locate(
    dataset: Dataset,
    syntax: uid.UID,
    body: BinaryIO,
    length: int,
    path: Path,
    deflated_at: int | None,
) -> PixelData:
    """Check that the pixel data at which `body` stands is whole and of a kind that can be read."""
    rows, columns, allocated, stored = (
        tags.integer(dataset, keyword) or 0
        for keyword in ("Rows", "Columns", "BitsAllocated", "BitsStored")
    )
    frames = tags.integer(dataset, "NumberOfFrames") or 1
    if min(rows, columns, frames) < 1:
        raise ImagingError("The header gives no image size")
    if max(rows, columns) > MAX_MATRIX:
        raise ImagingError(f"The matrix is larger than the limit of {MAX_MATRIX} x {MAX_MATRIX}")
    if frames > MAX_SERIES_FRAMES:
        raise ImagingError(f"There are more frames than the limit of {MAX_SERIES_FRAMES:,}")
    _check_encoding(dataset, syntax, allocated, stored)
    encoding = Encoding(
        syntax=syntax,
        rows=rows,
        columns=columns,
        bits_allocated=allocated,
        bits_stored=stored,
        signed=tags.integer(dataset, "PixelRepresentation") == 1,
    )

    offset = body.tell()
    available = body.seek(0, io.SEEK_END) - offset
    fragments = None
    if syntax.is_encapsulated != (length == UNDEFINED_LENGTH):
        raise ImagingError("The pixel data is not encoded as its transfer syntax says")
    if syntax.is_encapsulated:
        fragments = _fragments(body, offset, frames)
    else:
        needed = frames * encoding.frame_bytes
        if min(length, available) < needed:
            raise ImagingError(TRUNCATED)
        if length >= needed + columns * allocated // 8:
            raise ImagingError("There is more pixel data than the image size accounts for")
    return PixelData(
        path=path,
        encoding=encoding,
        offset=offset,
        deflated_at=deflated_at,
        fragments=fragments,
        frames=frames,
    )


def _check_encoding(dataset: Dataset, syntax: uid.UID, allocated: int, stored: int) -> None:
    photometric = tags.text(dataset, "PhotometricInterpretation") or "MONOCHROME2"
    samples = tags.integer(dataset, "SamplesPerPixel") or 1
    if samples != 1 or not photometric.startswith("MONOCHROME"):
        raise ImagingError("The image is in colour")
    if syntax not in SYNTAXES:
        raise ImagingError("The transfer syntax is not supported")
    if (
        allocated not in (8, 16, 32)
        or not 0 < stored <= allocated
        or tags.integer(dataset, "HighBit") not in (None, stored - 1, allocated - 1)
    ):
        raise ImagingError("The bit depth is not supported")


def _fragments(body: BinaryIO, offset: int, frames: int) -> tuple[list[int], list[int]] | None:
    """Walk the items to their end, and give offsets and lengths if each holds a whole frame."""
    starts: list[int] = []
    lengths: list[int] = []
    position = offset
    while True:
        body.seek(position)
        head = body.read(_ITEM.size)
        if len(head) < _ITEM.size:
            raise ImagingError(TRUNCATED)
        tag, length = _ITEM.unpack(head)
        if tag == _DELIMITER_TAG:
            break
        if tag != _ITEM_TAG:
            raise ImagingError("The compressed pixel data is damaged")
        starts.append(position)
        lengths.append(length)
        position += _ITEM.size + length
    count = len(starts) - 1  # the first item is the offset table
    if count < frames:
        raise ImagingError(TRUNCATED)
    return ([start - starts[1] for start in starts[1:]], lengths[1:]) if count == frames else None


@lru_cache(maxsize=1)
def _inflated(pixels: PixelData, deflated_at: int) -> bytes:
    with pixels.path.open("rb") as file:
        file.seek(deflated_at)
        return inflate(file).read()


def _open(pixels: PixelData) -> BinaryIO:
    if pixels.deflated_at is None:
        return pixels.path.open("rb")
    return io.BytesIO(_inflated(pixels, pixels.deflated_at))


def _encoded(pixels: PixelData, index: int) -> bytes:
    with _open(pixels) as body:
        if not pixels.encoding.syntax.is_encapsulated:
            body.seek(pixels.offset + index * pixels.encoding.frame_bytes)
            return body.read(pixels.encoding.frame_bytes)
        body.seek(pixels.offset)
        return get_frame(
            body, index, extended_offsets=pixels.fragments, number_of_frames=pixels.frames
        )


def decode(pixels: PixelData, index: int) -> Stored:
    """The stored values of the frame at a 0-based index."""
    try:
        return decode_frame(_encoded(pixels, index), pixels.encoding)
    except ImagingError:
        raise
    except OSError:
        raise ImagingError("An image file can no longer be read") from None
    except Exception:  # each codec raises its own types, and may quote the file
        raise ImagingError(f"An image cannot be decoded as {pixels.encoding.syntax.name}") from None
