"""One encoded frame to its stored values. Every JPEG codec here releases the GIL."""

import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import RLELosslessDecoder

from service.imaging.errors import ImagingError

Stored = NDArray[np.integer[Any]]

TRUNCATED = "The pixel data is cut short"
SYNTAXES = frozenset(
    [
        *uid.UncompressedTransferSyntaxes,
        *uid.JPEGTransferSyntaxes,
        *uid.JPEGLSTransferSyntaxes,
        uid.JPEG2000Lossless,
        uid.JPEG2000,
        uid.HTJ2KLossless,
        uid.HTJ2KLosslessRPCL,
        uid.HTJ2K,
        uid.RLELossless,
    ]
)

_J2K_START = b"\xff\x4f\xff\x51"
# Start-of-frame markers of baseline, extended, progressive and lossless JPEG, and of JPEG-LS.
_FRAME_MARKERS = (0xC0, 0xC1, 0xC2, 0xC3, 0xF7)
_SCAN_MARKER = 0xDA
_END_OF_IMAGE = b"\xff\xd9"


@dataclass(frozen=True, kw_only=True, slots=True)
class Encoding:
    """What a header says of each of its frames."""

    syntax: uid.UID
    rows: int
    columns: int
    bits_allocated: int
    bits_stored: int
    signed: bool

    @property
    def frame_bytes(self) -> int:
        return self.rows * self.columns * self.bits_allocated // 8

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{'i' if self.signed else 'u'}{self.bits_allocated // 8}")


class _Declared(NamedTuple):
    """What a codestream says of itself, which is what its decoder allocates."""

    rows: int
    columns: int
    components: int
    precision: int


def decode_frame(frame: bytes, encoding: Encoding) -> Stored:
    """A new array in this machine's byte order. Each codec raises its own types."""
    values, bits = _decoded(frame, encoding)
    stored: Stored = values.reshape(encoding.rows, encoding.columns).astype(encoding.dtype)
    if (unused := encoding.bits_allocated - bits) > 0:  # extend the sign, or clear an overlay
        stored <<= unused
        stored >>= unused
    return stored


def _decoded(frame: bytes, encoding: Encoding) -> tuple[NDArray[Any], int]:
    """The samples, and how many of their bits count. The header has the last word on the sign."""
    syntax, bits = encoding.syntax, encoding.bits_stored
    if syntax in uid.UncompressedTransferSyntaxes:
        dtype = encoding.dtype.newbyteorder(">" if syntax == uid.ExplicitVRBigEndian else "<")
        return np.frombuffer(frame, dtype), bits
    if syntax == uid.RLELossless:
        return _rle_decoded(frame, encoding), bits
    is_jpeg2000 = syntax in uid.JPEG2000TransferSyntaxes
    declared = _jpeg2000_declared(frame) if is_jpeg2000 else _jpeg_declared(frame)
    if declared[:3] != (encoding.rows, encoding.columns, 1):
        raise ImagingError("A compressed image has another size than its header says")
    if is_jpeg2000:
        # Lossy values can overshoot the stored bits, and must not wrap around to zero.
        bits = min(bits, declared.precision) if encoding.signed else declared.precision
        return imagecodecs.jpeg2k_decode(frame), bits
    if syntax in uid.JPEGLSTransferSyntaxes:
        return imagecodecs.jpegls_decode(frame), min(bits, declared.precision)
    return imagecodecs.jpeg8_decode(frame), bits


def _rle_decoded(frame: bytes, encoding: Encoding) -> NDArray[Any]:
    options: dict[str, Any] = {
        "rows": encoding.rows,
        "columns": encoding.columns,
        "number_of_frames": 1,
        "samples_per_pixel": 1,
        "photometric_interpretation": "MONOCHROME2",
        "bits_allocated": encoding.bits_allocated,
        "bits_stored": encoding.bits_stored,
        "pixel_representation": int(encoding.signed),
        "decoding_plugin": "pydicom",
    }
    return RLELosslessDecoder.as_array(encapsulate([frame]), index=0, raw=True, **options)[0]


def _jpeg_declared(frame: bytes) -> _Declared:
    position = 2
    segments: dict[int, int] = {}
    while _SCAN_MARKER not in segments:
        marker, length = struct.unpack_from(">xBH", frame, position)
        segments.setdefault(marker, position)
        position += 1 if marker == 0xFF else 2 + length
    # libjpeg makes up the rest of an image that stops early.
    if frame.rfind(_END_OF_IMAGE) < position:
        raise ImagingError(TRUNCATED)
    start = min(segments[marker] for marker in _FRAME_MARKERS if marker in segments)
    precision, rows, columns, components = struct.unpack_from(">BHHB", frame, start + 4)
    return _Declared(rows, columns, components, precision)


def _jpeg2000_declared(frame: bytes) -> _Declared:
    right, bottom, left, top, components, depth = struct.unpack_from(
        ">4L16xHB", frame, frame.index(_J2K_START) + 8
    )
    return _Declared(bottom - top, right - left, components, (depth & 0x7F) + 1)
