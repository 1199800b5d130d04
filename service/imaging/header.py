"""What a header claims. Values are parsed as people type them, but units are never corrected."""

import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TypeVar

from pydicom import Dataset

from service.imaging import tags
from service.imaging.kernels import KernelClass, Vendor, kernel_class, vendor_of

_T = TypeVar("_T")

_MAX_AGE_YEARS = 120
_PER_YEAR = {"": 1.0, "Y": 1.0, "M": 12.0, "W": 365.25 / 7, "D": 365.25}
_PLACEHOLDER_BIRTH = date(1900, 1, 1)
_QUANTITY = re.compile(r"\+?((?:\d+[.,]?\d*|[.,]\d+)(?:E[+-]?\d{1,2})?) *([A-Z]*)")

_NO_AGENT = re.compile(
    r"(NONE|NO|N|NIL|0|NATIVE?|UNENHANCED|WITHOUT|W O"
    r"|(NO|NON|WITHOUT|W O) ?(IV )?(CONTRAST|ENHANCED|CE|IV))"
)
_NO_IV = re.compile(r"\b(NO|WITHOUT|W O) IV\b")
_UNKNOWN_AGENT = re.compile(r"|N ?A|UNKNOWN|ANONYM.*|REMOVED")
_ENTERIC = re.compile(r"\b(ORAL|O|PO|RECTAL|WATER|VOLUMEN)\b|GASTRO|BARI|REA?DI ?CAT|BREEZA")
_INTRAVENOUS = re.compile(
    r"\b(IV|I V|INTRAVENOUS)\b|OMNI|OPTI|ISOVUE|VISI|ULTRAVIST|IOMERON|XENETIX|IONIC"
    r"|IOHEXOL|IOPA|IOPRO|IODIX|IOVERSOL"
)


@dataclass(frozen=True, kw_only=True)
class Header:
    """`weight` should be kilograms and `size` metres. `contrast_agent` means intravenous."""

    weight: float | None = None
    size: float | None = None
    sex: str | None = None
    age_years: float | None = None
    manufacturer: str | None = None
    vendor: Vendor | None = None
    kernel: str | None = None
    kernel_class: KernelClass | None = None
    contrast_agent: bool | None = None
    kvp: float | None = None
    tube_current_ma: float | None = None
    body_part: str | None = None


def read_header(frames: Sequence[Dataset]) -> Header:
    """The claims of a stack, from the attributes of each of its frames.

    The tube current is their median. Frames that disagree on kernel, contrast or kVp claim none.
    """
    middle = frames[len(frames) // 2]
    manufacturer = tags.text(middle, "Manufacturer")
    kernel = _agreed(tags.text(frame, "ConvolutionKernel") for frame in frames)
    currents = [tags.number(frame, "XRayTubeCurrentInmA", "XRayTubeCurrent") for frame in frames]
    currents_ma = [current for current in currents if current and current > 0]
    return Header(
        weight=_quantity(middle, "PatientWeight")[0],
        size=_quantity(middle, "PatientSize")[0],
        sex=_upper(middle, "PatientSex") or None,
        age_years=_stated_age(middle) or _age_from_birth(middle),
        manufacturer=manufacturer,
        vendor=vendor_of(manufacturer, kernel),
        kernel=kernel,
        kernel_class=kernel_class(manufacturer, kernel),
        contrast_agent=_agreed(_contrast_agent(frame) for frame in frames),
        kvp=_agreed(tags.number(frame, "KVP") for frame in frames) or None,
        tube_current_ma=statistics.median(currents_ma) if currents_ma else None,
        body_part=_upper(middle, "BodyPartExamined") or _coded_region(middle),
    )


def _agreed(values: Iterable[_T]) -> _T | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _upper(dataset: Dataset, keyword: str) -> str:
    return (tags.text(dataset, keyword) or "").upper()


def _coded_region(dataset: Dataset) -> str | None:
    """Where a multi-frame image names the body part."""
    regions = tags.items(dataset, "AnatomicRegionSequence")
    return next((_upper(region, "CodeMeaning") for region in regions), "") or None


def _quantity(dataset: Dataset, keyword: str) -> tuple[float | None, str]:
    """A number above zero, and the letters typed after it."""
    match = _QUANTITY.fullmatch(_upper(dataset, keyword))
    return (float(match[1].replace(",", ".")) or None, match[2]) if match else (None, "")


def _stated_age(dataset: Dataset) -> float | None:
    count, unit = _quantity(dataset, "PatientAge")
    if count is None or unit[:1] not in _PER_YEAR:
        return None
    years = count / _PER_YEAR[unit[:1]]
    return years if years <= _MAX_AGE_YEARS else None


def _age_from_birth(dataset: Dataset) -> float | None:
    birth = _date(dataset, "PatientBirthDate")
    scan = _date(dataset, "StudyDate") or _date(dataset, "SeriesDate")
    if birth is None or scan is None or birth == _PLACEHOLDER_BIRTH:
        return None
    years = (scan - birth).days / _PER_YEAR["D"]
    return years if 0 < years <= _MAX_AGE_YEARS else None


def _date(dataset: Dataset, keyword: str) -> date | None:
    try:
        return date.fromisoformat(_upper(dataset, keyword).replace(".", "-"))
    except ValueError:
        return None


def _words(dataset: Dataset, keyword: str) -> str:
    return re.sub(r"[\W_]+", " ", " ".join(tags.texts(dataset, keyword)).upper()).strip()


def _contrast_agent(dataset: Dataset) -> bool | None:
    agent, route = _words(dataset, "ContrastBolusAgent"), _words(dataset, "ContrastBolusRoute")
    administered = _upper(dataset, "ContrastBolusAgentAdministered")
    if administered == "NO" or _NO_AGENT.fullmatch(agent) or _NO_IV.search(agent):
        return False
    if coded := tags.items(dataset, "ContrastBolusAgentSequence"):
        routes = [
            _words(code, "CodeMeaning")
            for item in coded
            for code in tags.items(item, "ContrastBolusAdministrationRouteSequence")
        ]
        route = " ".join([route, *routes])
    elif _UNKNOWN_AGENT.fullmatch(agent) and not tags.number(dataset, "ContrastBolusVolume"):
        return None
    # An agent that was only swallowed says nothing about an injection.
    if any(_ENTERIC.search(words) and not _INTRAVENOUS.search(words) for words in (agent, route)):
        return None
    return True
