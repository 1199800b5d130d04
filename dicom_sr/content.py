"""SR content items, written and read so that any value of a result comes back unchanged."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import RE_VALID_UID
from pydicom.valuerep import format_number_as_ds

from dicom_sr import codes, packed
from dicom_sr.errors import ResultError
from dicom_sr.results import Model

CONTAINS = "CONTAINS"
CONTEXT = "HAS OBS CONTEXT"
MODIFIER = "HAS CONCEPT MOD"

Item = Dataset | None
"""An item for a value that is None is None too, and its container leaves it out."""

_K = TypeVar("_K")
_UNSTORABLE = re.compile(r"\A\Z|\A\s|\s\Z|[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def _item(
    value_type: str,
    name: Code,
    relationship: str | None,
    children: Iterable[Item] = (),
    *encoded: bytes,
) -> Dataset:
    item = packed.nested(
        *([packed.element("RelationshipType", relationship)] if relationship else []),
        packed.element("ValueType", value_type),
        packed.code("ConceptNameCodeSequence", name),
        *encoded,
    )
    if present := [child for child in children if child is not None]:
        item.ContentSequence = present
    return item


def container(
    name: Code,
    children: Iterable[Item],
    template: str | None = None,
    relationship: str | None = CONTAINS,
) -> Dataset:
    item = _item("CONTAINER", name, relationship, children)
    item.ContinuityOfContent = "SEPARATE"  # viewers drop the names of CONTINUOUS content
    if template:
        identification = Dataset()
        identification.MappingResource = "DCMR"
        identification.TemplateIdentifier = template
        item.ContentTemplateSequence = [identification]
    return item


def text_item(name: Code, value: str | None, relationship: str = CONTAINS) -> Item:
    """DICOM text cannot be empty, padded or hold control characters: such text goes quoted."""
    if value is None:
        return None
    item = _item("TEXT", name, relationship)
    plain = not _UNSTORABLE.search(value) and _unquote(value) == value
    item.TextValue = value if plain else json.dumps(value).replace("\x7f", "\\u007f")
    return item


def _unquote(value: str) -> str:
    try:
        return str(json.loads(value)) if value.startswith('"') else value
    except ValueError:
        return value


def code_item(name: Code, value: Code | None, relationship: str = CONTAINS) -> Item:
    if value is None:
        return None
    return _item("CODE", name, relationship, (), packed.code("ConceptCodeSequence", value))


def number_item(
    name: Code, value: float | None, unit: str | None, modifiers: Iterable[Item] = ()
) -> Item:
    """NaN and infinity count as not measured, as they do in JSON."""
    if value is None or not math.isfinite(value):
        return None
    coded_unit = codes.UNITS.get(unit or "", codes.NO_UNITS)
    measured = packed.nested(packed.code("MeasurementUnitsCodeSequence", coded_unit))
    digits = format_number_as_ds(float(value)).removesuffix(".0")
    measured.NumericValue = digits
    if float(digits) != value:
        measured.FloatingPointValue = float(value)
    item = _item("NUM", name, CONTAINS, modifiers)
    item.MeasuredValueSequence = [measured]
    return item


def uid_item(name: Code, value: str, relationship: str = CONTEXT) -> Item:
    """A malformed UID goes as text, since it would make a strict reader refuse the report."""
    if len(value) > 64 or not RE_VALID_UID.fullmatch(value) or value[:2] not in ("1.", "2."):
        return text_item(name, value, relationship)
    item = _item("UIDREF", name, relationship)
    item.UID = value
    return item


def image_item(name: Code, reference: Dataset) -> Item:
    item = _item("IMAGE", name, CONTAINS)
    item.ReferencedSOPSequence = [reference]
    return item


def model_items(model: Model | None) -> list[Item]:
    """TID 4019, Algorithm Identification."""
    if model is None:
        return []
    return [
        text_item(codes.ALGORITHM_NAME, model.name, MODIFIER),
        text_item(codes.ALGORITHM_VERSION, model.version, MODIFIER),
    ]


def note_items(notes: Iterable[str]) -> list[Item]:
    return [text_item(codes.NOTE, note) for note in notes]


def _read_code(sequence: list[Dataset]) -> Code:
    item = sequence[0]
    return Code(item.get("CodeValue", ""), item.CodingSchemeDesignator, item.CodeMeaning)


class Content:
    """An item that was read, with its children looked up by concept code."""

    def __init__(self, item: Dataset) -> None:
        self._item = item
        self._children: dict[Code, list[Dataset]] = {}
        for child in item.get("ContentSequence") or ():
            if name := child.get("ConceptNameCodeSequence"):
                self._children.setdefault(_read_code(name), []).append(child)

    def all(self, name: Code) -> list["Content"]:
        return [Content(child) for child in self._children.get(name, ())]

    @property
    def value(self) -> float | str | Code:
        match self._item.ValueType:
            case "NUM":
                measured = self._item.MeasuredValueSequence[0]
                return float(measured.get("FloatingPointValue", measured.NumericValue))
            case "CODE":
                return _read_code(self._item.ConceptCodeSequence)
            case "UIDREF":
                return str(self._item.UID)
            case _:
                return _unquote(self._item.TextValue)

    def get(self, name: Code) -> float | str | Code | None:
        return next((child.value for child in self.all(name)), None)

    def _typed(self, name: Code, kind: type[_K]) -> _K | None:
        value = self.get(name)
        if value is None or isinstance(value, kind):
            return value
        raise ResultError(f'The report\'s "{name.meaning}" has the wrong value type')

    def text(self, name: Code) -> str | None:
        return self._typed(name, str)

    def number(self, name: Code) -> float | None:
        return self._typed(name, float)

    def code(self, name: Code) -> Code | None:
        return self._typed(name, Code)

    def choice(self, name: Code, choices: Mapping[_K, Code]) -> _K:
        """The key whose code is the value of the item `name`."""
        value = required(self.code(name), name)
        for key, code in choices.items():
            if code == value:
                return key
        raise ResultError(f'The report\'s "{name.meaning}" has an unknown code')

    def notes(self) -> tuple[str, ...]:
        return tuple(str(note.value) for note in self.all(codes.NOTE))

    def model(self) -> Model | None:
        name = self.text(codes.ALGORITHM_NAME)
        if name is None:
            return None
        return Model(name, required(self.text(codes.ALGORITHM_VERSION), codes.ALGORITHM_VERSION))


def required(value: _K | None, name: Code) -> _K:
    if value is None:
        raise ResultError(f'The report lacks its "{name.meaning}"')
    return value
