"""Past results, from `result.json` files and from audits' tables, as the rows of an audit."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from dicom_sr import CHECKS
from dicom_sr.errors import ResultError
from dicom_sr.result_json import from_json
from service.audit.extent import Extent
from service.audit.rows import Row, check_column, result_row
from service.errors import HabitusError
from service.imaging.files import find_files
from service.logs import describe

_RESULT, _TABLE = "result.json", "series.parquet"
_PARTS = ("header", "estimate", "low", "high")
_COLUMNS = {
    *("study_uid", "patient_id", "models"),
    *(check_column(name, part) for name in CHECKS for part in _PARTS),
}


def _rows(path: Path) -> Iterator[Row]:
    if path.name == _TABLE:
        with pq.ParquetFile(path) as table:
            for batch in table.iter_batches(columns=[*_COLUMNS & set(table.schema_arrow.names)]):
                yield from batch.to_pylist()
    else:
        result = from_json(path.read_bytes())
        for series in result.series:
            yield result_row({"StudyInstanceUID": result.study_uid}, series, (), Extent())


def read_past(paths: Sequence[Path]) -> tuple[list[Row], list[str]]:
    """One row for each series, without its empty cells, and a note on each damaged file."""
    rows: list[Row] = []
    notes = []
    for path in (one for one in find_files(paths) if one.name in (_RESULT, _TABLE)):
        try:
            rows += [
                {name: cell for name, cell in row.items() if name in _COLUMNS and cell is not None}
                for row in _rows(path)
            ]
        except OSError as error:
            notes.append(f"Left out {path}: {describe(error)}")
        except (ResultError, pa.ArrowException):
            notes.append(f"Left out {path}: it is damaged, or was not written by Habitus")
    if not rows:
        raise HabitusError(". ".join([f"No {_RESULT} or {_TABLE} with a series was found", *notes]))
    return rows, notes
