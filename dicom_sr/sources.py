"""Reading source headers, however malformed, without changing them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from dicom_sr import packed
from dicom_sr.errors import ResultError

# Identifiers go unchanged, valid or not: the archive matches our objects to the study by them.
_ALWAYS = (
    "PatientName",
    "PatientID",
    "StudyInstanceUID",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_ISSUERS = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")
_ISSUER_PARTS = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType")
_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d(([0-5]\d|60)(\.\d{1,6})?)?)?", re.ASCII)
_DIGITS = re.compile(rb"([-0-9.]+(?:\\[-0-9.]+)*)[\0 ]?")
_tag = cache(Tag)


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute as decoded text; empty if it is absent."""
    # Those of every slice are UIDs and decimals, which pydicom is slow to convert.
    raw = dataset.get_item(_tag(keyword), keep_deferred=True)
    if (
        isinstance(raw, RawDataElement)
        and (raw.VR or dictionary_VR(raw.tag)) in ("UI", "DS")
        and (digits := _DIGITS.fullmatch(raw.value or b""))
    ):
        return digits[1].decode()
    value = dataset.get(keyword)
    if isinstance(value, MultiValue):
        return "\\".join(map(str, value))
    return "" if value is None else str(value)


def long_string(value: str) -> str:
    """The nearest text that the LO value representation can hold."""
    printable = "".join(char if char.isprintable() and char != "\\" else " " for char in value)
    return printable.encode()[:64].decode(errors="ignore").strip()


def patient_and_study(source: Dataset) -> Dataset:
    """The attributes that file an object in the source's study, repaired or emptied if malformed.

    Weight, size and age stay behind: they are under test, and our objects must not vouch for them.
    """
    target = Dataset()
    for keyword in _ALWAYS:
        setattr(target, keyword, text(source, keyword))
    sex = text(source, "PatientSex").strip().upper()
    target.PatientSex = sex if sex in ("M", "F", "O") else ""
    target.PatientBirthDate = _date(text(source, "PatientBirthDate"))
    target.StudyDate = _date(text(source, "StudyDate"))
    time = text(source, "StudyTime").strip().replace(":", "")
    target.StudyTime = time if _TIME.fullmatch(time) else ""
    if description := long_string(text(source, "StudyDescription")):
        target.StudyDescription = description
    _copy(source, target, "IssuerOfPatientID")
    for keyword in _ISSUERS:
        for item in (source.get(keyword) or [])[:1]:
            if issuer := _copy(item, Dataset(), *_ISSUER_PARTS):
                setattr(target, keyword, [issuer])
    if text(source, "PatientIdentityRemoved") == "YES" and text(source, "DeidentificationMethod"):
        _copy(source, target, "PatientIdentityRemoved", "DeidentificationMethod")
    return target


def _copy(source: Dataset, target: Dataset, *keywords: str) -> Dataset:
    for keyword in keywords:
        if value := text(source, keyword):
            setattr(target, keyword, value)
    return target


def _date(value: str) -> str:
    digits = re.sub(r"[-./ ]", "", value)
    try:
        date.fromisoformat(digits)
    except ValueError:
        return ""
    return digits if digits.isdigit() and digits[0] in "12" else ""


def can_reference(dataset: Dataset) -> bool:
    return all(text(dataset, key) for key in ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID"))


def _referenced(dataset: Dataset, frame_number: int | None) -> dict[str, str | int]:
    if not can_reference(dataset):
        raise ResultError("A source image lacks its SOP Class, SOP Instance or Series UID")
    return {
        "ReferencedSOPClassUID": text(dataset, "SOPClassUID"),
        "ReferencedSOPInstanceUID": text(dataset, "SOPInstanceUID"),
        **({"ReferencedFrameNumber": frame_number} if frame_number else {}),
    }


def reference(dataset: Dataset, frame_number: int | None = None) -> Dataset:
    """A sequence item that points to the instance, or to one of its frames."""
    item = Dataset()
    for keyword, value in _referenced(dataset, frame_number).items():
        setattr(item, keyword, value)
    return item


def packed_reference(dataset: Dataset, frame_number: int | None = None) -> bytes:
    return b"".join(packed.element(*pair) for pair in _referenced(dataset, frame_number).items())


def packed_series(keyword: str, instances: Sequence[Dataset]) -> bytes:
    """An item that names a series, and lists these instances of it under `keyword`."""
    listed = packed.sequence(keyword, *map(packed_reference, instances))
    return listed + packed.element("SeriesInstanceUID", instances[0].SeriesInstanceUID)


@dataclass(frozen=True)
class SourceFrame:
    """One slice: a header, and for a multi-frame image the frame's number, counted from 1."""

    dataset: Dataset
    frame_number: int | None = None

    @property
    def referenced_number(self) -> int | None:
        is_multi_frame = "PerFrameFunctionalGroupsSequence" in self.dataset
        return (self.frame_number or 1) if is_multi_frame else None

    def reference(self) -> Dataset:
        """A sequence item that points to this frame."""
        return reference(self.dataset, self.referenced_number)

    def numbers(self, macro: str, keyword: str) -> list[float]:
        """A numeric attribute from the frame's functional groups, the shared ones or the root."""
        index = (self.frame_number or 1) - 1
        groups = [
            *self.dataset.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1],
            *self.dataset.get("SharedFunctionalGroupsSequence", []),
        ]
        for holder in (*(item for group in groups for item in group.get(macro, [])), self.dataset):
            try:
                return [float(part) for part in text(holder, keyword).replace(",", ".").split("\\")]
            except ValueError:
                continue
        return []
