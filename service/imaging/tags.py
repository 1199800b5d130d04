"""Header values that never raise: what is absent, empty or malformed has no value.

Numbers and codes are read from the raw bytes, which is several times faster than pydicom's
conversion and leaves the dataset as it was read.
"""

import logging
import math
import warnings
from functools import cache

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence
from pydicom.tag import BaseTag, Tag

_ASCII_VRS = frozenset({"AS", "CS", "DA", "DS", "DT", "IS", "TM", "UI"})


def silence_pydicom() -> None:
    """Keep pydicom's complaints, which quote header values, out of logs and stderr.

    This holds for the whole process: values are converted on first use, in any thread.
    """
    logging.getLogger("pydicom").propagate = False
    warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")


@cache
def _entry(keyword: str) -> tuple[BaseTag, str]:
    tag = Tag(keyword)
    return tag, dictionary_VR(tag)


def _converted(dataset: Dataset, tag: BaseTag) -> object:
    try:
        return dataset[tag].value
    except Exception:  # pydicom has no base error for a malformed value
        return None


def texts(dataset: Dataset, keyword: str) -> tuple[str, ...]:
    """Each value of an element, without padding."""
    tag, vr = _entry(keyword)
    element = dataset.get_item(tag, keep_deferred=True)
    if element is None or element.value is None:
        return ()
    raw = element if isinstance(element, RawDataElement) else None
    if raw and vr == (raw.VR or vr) == "US" and len(element.value) == 2:
        return (str(int.from_bytes(element.value, "little" if raw.is_little_endian else "big")),)
    if raw and vr in _ASCII_VRS and raw.VR not in ("FD", "FL", "US"):
        values = element.value.decode("latin-1").split("\\")
    elif (value := _converted(dataset, tag)) is None:
        return ()
    else:
        values = [str(v) for v in value] if isinstance(value, MultiValue | list) else [str(value)]
    stripped = tuple([value.strip(" \0") for value in values])
    return stripped if any(stripped) else ()


def text(dataset: Dataset, keyword: str) -> str | None:
    """The first value of an element."""
    values = texts(dataset, keyword)
    return values[0] or None if values else None


def numbers(dataset: Dataset, keyword: str) -> tuple[float, ...]:
    """Each value of an element, or none unless all are finite. A decimal comma is understood."""
    if not (typed := texts(dataset, keyword)):
        return ()
    try:
        values = tuple([float(value.replace(",", ".")) for value in typed])
    except ValueError:
        return ()
    return values if all(map(math.isfinite, values)) else ()


def number(dataset: Dataset, *keywords: str) -> float | None:
    """The first value of the first of these elements that has one."""
    for keyword in keywords:
        if values := numbers(dataset, keyword):
            return values[0]
    return None


def integer(dataset: Dataset, keyword: str) -> int | None:
    value = number(dataset, keyword)
    return None if value is None else int(value)


def items(dataset: Dataset, tag: str | BaseTag) -> list[Dataset]:
    """The items of a sequence."""
    number = _entry(tag)[0] if isinstance(tag, str) else tag
    value = _converted(dataset, number)
    return list(value) if isinstance(value, Sequence) else []
