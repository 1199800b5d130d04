"""Parsing headers that mostly repeat the one before, as those of a series do."""

import re
from collections.abc import Callable
from typing import Any, BinaryIO

from pydicom import Dataset
from pydicom.charset import convert_encodings
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.filereader import data_element_generator
from pydicom.tag import BaseTag
from pydicom.values import convert_string

StopWhen = Callable[[BaseTag, str | None, int], bool]

_CHARACTER_SET = 0x00080005
_LONGEST_KEPT = 2**16
_EXPLICIT_START = re.compile(rb".{4}[A-Z]{2}", re.DOTALL)


class HeaderParser:
    """Hands pydicom only the elements whose bytes differ from those of the previous header.

    The others are shared between the datasets, which saves most of the time and of the memory.
    """

    def __init__(self) -> None:
        # By the four bytes of its tag, the rest of an element's bytes and what they parse to.
        self._known: dict[bytes, tuple[bytes, RawDataElement | DataElement]] = {}
        self._syntax = (False, False)
        self._character_set: bytes | None = None

    def parse(self, body: BinaryIO, little: bool, stop_when: StopWhen) -> Dataset:
        """As pydicom's `read_dataset`. A repeated element is not put to `stop_when` again."""
        start = body.tell()
        # Some files have implicit VRs although their transfer syntax says otherwise.
        implicit = not _EXPLICIT_START.match(body.read(6))
        body.seek(start)
        known = self._known if (implicit, little) == self._syntax else {}
        fresh = data_element_generator(body, implicit, little, stop_when)
        elements: dict[Any, Any] = {}
        kept = {}
        character_set = None
        while True:
            tag = body.read(4)
            repeat = known.get(tag)
            # A parsed sequence holds the character set that it was read with.
            if (
                repeat
                and (repeat[1].is_raw or character_set == self._character_set)
                and body.read(len(repeat[0])) == repeat[0]
            ):
                kept[tag] = repeat
                elements[repeat[1].tag] = repeat[1]
                start += 4 + len(repeat[0])
                continue
            body.seek(start)
            if (element := next(fresh, None)) is None:
                break
            elements[element.tag] = element
            length = body.tell() - start
            if int(element.tag) == _CHARACTER_SET:  # never kept: pydicom must see it each time
                character_set = element.value
            elif length <= _LONGEST_KEPT:
                body.seek(start + 4)
                kept[tag] = body.read(length - 4), element
            start += length
        self._known, self._syntax, self._character_set = kept, (implicit, little), character_set
        dataset = Dataset(elements)
        encodings = convert_encodings(convert_string(character_set or b"", little))
        dataset.set_original_encoding(implicit, little, encodings)
        return dataset
