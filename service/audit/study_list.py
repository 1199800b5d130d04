"""A list of accession numbers or Study Instance UIDs, as a spreadsheet saves it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from service.errors import HabitusError
from service.logs import describe

UID, ACCESSION = "StudyInstanceUID", "AccessionNumber"

# Matched against a heading's letters and digits. A row's UID is preferred to its accession.
_HEADINGS = {
    UID: re.compile(r"(study(instance)?i?)?uids?|0020000d"),
    ACCESSION: re.compile(r"acc(ession)?s?(numbers?|num|no|nr|id)?|00080050"),
}
_DELIMITERS = ",;\t|"
_UID = re.compile(r"[012](\.\d+){2,}")
_ROUNDED = re.compile(r"\d[.,]\d+E\+?\d+|\dE\+\d+|\d+[.,]0{1,2}|\d{1,3}(,\d{3})+|#+", re.IGNORECASE)
_NO_VALUE = re.compile(r"#?N/?A|NULL|NAN|NONE|-+", re.IGNORECASE)
_FORMULA = re.compile(r'="(.*)"')
_MISSING_HEADING = "name a column Accession Number or Study Instance UID"

_Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Entry:
    keyword: str
    value: str


def read_study_list(path: Path) -> dict[Entry, int]:
    """Each entry, with the line on which it first stands."""
    try:
        # Identifiers are ASCII, so the encoding of the other columns does not matter.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise HabitusError(f"Cannot read {path}: {describe(error)}") from None
    if "\0" in text:
        raise HabitusError(f"{path} is a workbook or UTF-16 text; save it as CSV UTF-8")
    entries: dict[Entry, int] = {}
    try:
        for line, entry in _entries(text.rstrip("\x1a")):
            entries.setdefault(entry, line)
    except (ValueError, csv.Error) as error:
        raise HabitusError(f"{path}: {error}") from None
    if not entries:
        raise HabitusError(f"{path} lists no study")
    return entries


def _entries(text: str) -> Iterator[tuple[int, Entry]]:
    tables = [list(_rows(text, delimiter)) for delimiter in _DELIMITERS]
    headed = [
        (-at, len(columns), rows[at + 1 :], columns)
        for rows in tables
        for at, (_, cells) in enumerate(rows[:50])
        if (columns := _columns(cells))
    ]
    if headed:
        *_, rows, columns = max(headed, key=lambda found: found[:2])
        for line, cells in rows:
            values = {keyword: "".join(cells[at : at + 1]) for keyword, at in columns.items()}
            given = [Entry(*pair) for pair in values.items() if _is_value(pair[1])]
            if given and not _columns(cells):
                yield line, _checked(given[0], line)
        return
    for line, cells in max(tables, key=lambda rows: sum(len(cells) for _, cells in rows)):
        filled = list(filter(None, cells))
        if len(filled) > 1:
            _checked(Entry(ACCESSION, ",".join(filled)), line)
            raise ValueError(f"line {line} has several columns; {_MISSING_HEADING}")
        if _is_value(filled[0]):
            yield (
                line,
                _checked(Entry(UID if _UID.match(filled[0]) else ACCESSION, filled[0]), line),
            )


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [_plain(cell) for cell in row]
        if any(cells) and not cells[0].startswith(("sep=", "# ")):
            yield reader.line_num, cells


def _plain(cell: str) -> str:
    """Without invisible marks, and without what people type to keep a number as text."""
    cell = re.sub("[\u200b-\u200f\u202a-\u202e\u2060\ufeff]", "", cell)
    cell = unicodedata.normalize("NFKC", cell).strip()
    formula = _FORMULA.fullmatch(cell)
    return formula[1].strip() if formula else cell.strip("'")


def _columns(cells: list[str]) -> dict[str, int]:
    names = [re.sub(r"\(.*\)(?<=\w\))$|[\W_]", "", cell.lower()) for cell in cells]
    return {
        keyword: places[0]
        for keyword, heading in _HEADINGS.items()
        if (places := [at for at, name in enumerate(names) if heading.fullmatch(name)])
    }


def _is_value(cell: str) -> bool:
    return bool(cell) and not _NO_VALUE.fullmatch(cell)


def _checked(entry: Entry, line: int) -> Entry:
    if _ROUNDED.fullmatch(entry.value):
        raise ValueError(
            f"line {line} was reformatted as a number, which can lose digits; "
            "format the column as text and enter the values again"
        )
    if entry.keyword == UID and not _UID.fullmatch(entry.value):
        raise ValueError(f"line {line} does not hold a UID, which is digits and dots")
    if "\n" in entry.value:
        raise ValueError(f"line {line} ends a cell of several lines; put one study in each row")
    if re.search("[*?\\\\\ufffd]", entry.value):
        raise ValueError(f"line {line} holds *, ? or \\, or is not UTF-8 text")
    return entry
