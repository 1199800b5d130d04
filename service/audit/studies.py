"""A study and its series as a source lists them, before any analysis."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date

from pydicom import Dataset

from service.imaging import tags

# Header text by DICOM keyword. What is absent or empty has no entry.
Facts = Mapping[str, str]

STUDY_FACTS = ("StudyInstanceUID", "StudyDate", "AccessionNumber", "PatientID", "IssuerOfPatientID")
SERIES_FACTS = (
    "SeriesInstanceUID",
    "Modality",
    "SeriesNumber",
    "SeriesDescription",
    "StationName",
    "Manufacturer",
    "ManufacturerModelName",
)


@dataclass(frozen=True)
class Series:
    """One that is not analyzed says why: `skipped` by a rule, or the source's `fault`."""

    facts: Facts
    paths: tuple[str, ...] = ()
    skipped: str | None = None
    fault: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Study:
    """`key` is the UID, or a folder for files too damaged to name their study.

    A change of `version` makes an earlier result stale. Only a folder lists `series`.
    """

    key: str
    facts: Facts
    version: str = ""
    images: int | None = None
    series: tuple[Series, ...] = ()
    fault: str | None = None


def facts_of(dataset: Dataset, keywords: Iterable[str]) -> dict[str, str]:
    found = {keyword: "\\".join(tags.texts(dataset, keyword)) for keyword in keywords}
    return {keyword: text for keyword, text in found.items() if text}


def dataset_of(facts: Facts) -> Dataset:
    dataset = Dataset()
    for keyword, text in facts.items():
        setattr(dataset, keyword, text)
    return dataset


def header_facts(dataset: Dataset) -> dict[str, str]:
    """What the table takes from one image of a series."""
    facts = facts_of(dataset, (*STUDY_FACTS, *SERIES_FACTS, "EthnicGroup"))
    # Unlike a PACS that does not index it, an image without a station is known to have none.
    facts.setdefault("StationName", "")
    for code in tags.items(dataset, "EthnicGroupCodeSequence")[:1]:
        if meaning := tags.text(code, "CodeMeaning"):
            facts.setdefault("EthnicGroup", meaning)
    return facts


def day_of(facts: Facts) -> date | None:
    digits = facts.get("StudyDate", "").replace(".", "").replace("-", "")
    try:
        return date.fromisoformat(digits)
    except ValueError:
        return None


def count_of(facts: Facts, keyword: str) -> int | None:
    text = facts.get(keyword, "")
    return int(text) if text.isdecimal() and len(text) <= 12 else None
