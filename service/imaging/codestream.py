"""The image size that a compressed frame itself declares, which is what a decoder allocates."""

import struct

_J2K_START = b"\xff\x4f\xff\x51"
# Start-of-frame markers of baseline, extended, progressive and lossless JPEG, and of JPEG-LS.
_JPEG_FRAME_MARKERS = (0xC0, 0xC1, 0xC2, 0xC3, 0xF7)


def jpeg_shape(codestream: bytes) -> tuple[int, int]:
    """Rows and columns of JPEG or JPEG-LS. Raises `struct.error` if it declares none."""
    position = 2
    while True:
        marker, length = struct.unpack_from(">xBH", codestream, position)
        if marker in _JPEG_FRAME_MARKERS:
            rows, columns = struct.unpack_from(">HH", codestream, position + 5)
            return rows, columns
        position += 1 if marker == 0xFF else 2 + length


def jpeg2000_shape(codestream: bytes) -> tuple[int, int]:
    """Rows and columns of JPEG 2000 or HTJ2K. Raises `ValueError` if it declares none."""
    right, bottom, left, top = struct.unpack_from(
        ">4L", codestream, codestream.index(_J2K_START) + 8
    )
    return bottom - top, right - left
