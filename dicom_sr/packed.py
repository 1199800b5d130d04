"""Long sequences, written straight to Explicit VR Little Endian (PS3.5 sections 7.1.2 and 7.5).

pydicom needs seconds to build and save the thousand nested items of a thin-slice SEG. It saves
these bytes as they are, and parses them if they are looked at. Text must be ASCII.
"""

import struct
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from pydicom import Dataset
from pydicom.charset import default_encoding
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.sr.coding import Code
from pydicom.tag import Tag

_HEAD = struct.Struct("<HH2s")
_ITEM = struct.Struct("<HHL")
_SEQUENCE_HEAD_BYTES = 12
_BINARY = {"US": "H", "UL": "L"}


@cache
def _head(keyword: str) -> tuple[bytes, str]:
    tag, vr = Tag(keyword), dictionary_VR(keyword)
    return _HEAD.pack(tag.group, tag.element, vr.encode()), vr


def element(keyword: str, *values: str | int) -> bytes:
    """An element of a VR with a 16-bit length. An item is its elements, in the order of tags."""
    head, vr = _head(keyword)
    if vr in _BINARY:
        value = struct.pack(f"<{len(values)}{_BINARY[vr]}", *values)
    else:
        value = "\\".join(map(str, values)).encode("ascii", errors="replace")
        value += (b"\0" if vr == "UI" else b" ") * (len(value) % 2)
    return head + struct.pack("<H", len(value)) + value


def _joined(items: Iterable[bytes]) -> bytes:
    return b"".join([_ITEM.pack(0xFFFE, 0xE000, len(item)) + item for item in items])


def sequence(keyword: str, *items: bytes) -> bytes:
    value = _joined(items)
    return _head(keyword)[0] + struct.pack("<2xL", len(value)) + value


def code(keyword: str, concept: Code) -> bytes:
    return _code(keyword, concept.value, concept.scheme_designator, concept.meaning)


@lru_cache(maxsize=1024)
def _code(keyword: str, value: str, scheme: str, meaning: str) -> bytes:
    return sequence(
        keyword,
        element("CodeValue", value)
        + element("CodingSchemeDesignator", scheme)
        + element("CodeMeaning", meaning),
    )


def _raw(encoded: bytes) -> RawDataElement:
    group, number, vr = _HEAD.unpack_from(encoded)
    value = encoded[_SEQUENCE_HEAD_BYTES if vr == b"SQ" else _HEAD.size + 2 :]
    return RawDataElement(Tag(group, number), vr.decode(), len(value), value, 0, False, True)


def nested(*elements: bytes) -> Dataset:
    """A sequence's item that begins with these elements. Ordinary ones can be added."""
    item = Dataset({raw.tag: raw for raw in map(_raw, elements)})
    item.set_original_encoding(False, True, default_encoding)
    return item


def put(dataset: Dataset, keyword: str, items: Iterable[bytes]) -> None:
    """Set a sequence of a top-level dataset."""
    raw = _raw(sequence(keyword, *items))
    dataset[raw.tag] = raw


def items_of(dataset: Dataset, keyword: str) -> Iterator[bytes]:
    """The items that were `put`, without parsing them."""
    buffer = DicomBytesIO()
    buffer.is_little_endian, buffer.is_implicit_VR = True, False
    write_data_element(buffer, dataset.get_item(keyword))
    buffer.seek(_SEQUENCE_HEAD_BYTES)
    while head := buffer.read(_ITEM.size):
        yield buffer.read(_ITEM.unpack(head)[2])
