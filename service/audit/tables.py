"""The tables that an audit writes, a row at a time."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date
from pathlib import Path

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from dicom_sr.results import MuscularFat
from service.audit.rows import COLUMNS, Row
from service.node import files

_ROW_GROUP = 2000
_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64(), date: pa.date32()}
# Text that a spreadsheet would run as a formula, round, strip of zeros, or turn into a date.
_NOT_LEFT_ALONE = re.compile(
    r"\s*[=+\-@'\uff1d\uff0b\uff0d\uff20].*|[\t\r].*|0\d+|\d{12,}|\d+[Ee][+-]?\d+"
    r"|\d{1,4}([-/:]\d{1,4}){1,2}",
    re.DOTALL,
)
# Where the list separator is not a comma, a spreadsheet can start a cell inside our quotes.
_INNER_FORMULA = re.compile(r"([;\t\r\n][ \"]*)(?=[=+\-@])")
_PAPER_TISSUES = {"muscle": "muscle", "sfat": "sat", "vfat": "vat", "mfat": "muscular_fat"}

Write = Callable[[Row], None]


def as_text(text: str) -> str:
    """With a leading apostrophe where a spreadsheet would not leave it as it is."""
    text = _INNER_FORMULA.sub(r"\1'", text)
    return f"'{text}" if _NOT_LEFT_ALONE.fullmatch(text) else text


@contextmanager
def replacing(target: Path, scratch: Path) -> Iterator[Path]:
    """A path to write to. Readers see the old file until the new one is whole."""
    partial = scratch / target.name
    yield partial
    files.sync(partial)
    files.move(partial, target)


@contextmanager
def csv_table(path: Path, columns: Sequence[str], encoding: str = "utf-8") -> Iterator[Write]:
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)

        def write(row: Row) -> None:
            writer.writerow([_cell(column, row.get(column)) for column in columns])

        yield write


def _cell(column: str, value: object) -> object:
    ours = column in ("study_month", "study_date")
    return as_text(value) if isinstance(value, str) and not ours else value


@contextmanager
def _parquet_table(path: Path) -> Iterator[Write]:
    schema = pa.schema([(column, _TYPES[kind]) for column, kind in COLUMNS.items()])
    group: list[Row] = []
    with path.open("wb") as file, pq.ParquetWriter(file, schema) as writer:

        def flush() -> None:
            writer.write_table(pa.Table.from_pylist(group, schema))
            group.clear()

        def write(row: Row) -> None:
            day = row.get("study_date")
            group.append(row | {"study_date": day and date.fromisoformat(day)})
            if len(group) == _ROW_GROUP:
                flush()

        yield write
        flush()


def paper_row(row: Row, level: str) -> Row:
    """A row of the second paper's table for `l3` or `t12_l4`, in its columns and millimetres."""
    size, power = ("area", 2) if level == "l3" else ("volume", 3)

    def in_mm(name: str) -> float | None:
        value = row.get(f"{level}_{name}_{size}_cm{power}")
        return None if value is None else round(value * 10**power, 1)

    sizes = {theirs: in_mm(ours) for theirs, ours in _PAPER_TISSUES.items()}
    counted_twice = row.get("muscular_fat_counted") in (MuscularFat.SAT, MuscularFat.VAT)
    fats = [sizes["sfat"], sizes["vfat"], *([] if counted_twice else [sizes["mfat"]])]
    sizes["total_fat"] = None if None in fats else round(sum(filter(None, fats)), 1)
    sizes["body"] = in_mm("body")
    muscle, *others = ((f"{name}_{size}_mm{power}", value) for name, value in sizes.items())
    return {
        "filename": row.get("series_uid"),
        **dict([muscle]),
        "muscle_density_hu": row.get(f"{level}_muscle_density_hu"),
        **dict(others),
        **({} if level == "l3" else {"body_height_mm": row.get("t12_l4_length_mm")}),
    }


# Each level's file, and a column that has a value whenever the level was measured.
_PAPER_TABLES: Mapping[str, tuple[str, str]] = {
    "l3": ("body_composition_2d.csv", "l3_z_mm"),
    "t12_l4": ("body_composition_3d.csv", "t12_l4_t12_z_mm"),
}


@contextmanager
def tables(folder: Path, scratch: Path) -> Iterator[Write]:
    """Writes each row to every table that it belongs in."""
    with ExitStack() as stack:

        def path(name: str) -> Path:
            return stack.enter_context(replacing(folder / name, scratch))

        # Without the byte order mark, Excel would not read the text as UTF-8.
        to_csv = stack.enter_context(csv_table(path("series.csv"), list(COLUMNS), "utf-8-sig"))
        to_parquet = stack.enter_context(_parquet_table(path("series.parquet")))
        to_paper = {
            level: stack.enter_context(csv_table(path(name), list(paper_row({}, level))))
            for level, (name, _) in _PAPER_TABLES.items()
        }

        def write(row: Row) -> None:
            to_csv(row)
            to_parquet(row)
            for level, (_, witness) in _PAPER_TABLES.items():
                if witness in row:
                    to_paper[level](paper_row(row, level))

        yield write
