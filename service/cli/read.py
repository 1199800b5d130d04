"""The command that prints what our structured reports hold. It loads no model."""

import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from service.errors import HabitusError

if TYPE_CHECKING:
    from pydicom import Dataset

    from dicom_sr import StudyResult
    from service.audit.rows import Row

Report = tuple["Dataset", "StudyResult"]


class Format(StrEnum):
    JSON = "json"
    CSV = "csv"


def read(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="SR...", exists=True, help="Reports, or folders to search for them."
        ),
    ],
    form: Annotated[
        Format,
        typer.Option("--format", help="A line of JSON for each report, or a row for each series."),
    ] = Format.JSON,
) -> None:
    """Print the results in structured reports. Exits with 1 if a file could not be read."""
    from itertools import chain

    faults: list[str] = []
    reports = _reports(paths, faults)
    if first := next(reports, None):
        (_print_csv if form is Format.CSV else _print_json)(chain([first], reports))
    for fault in faults:
        print(fault, file=sys.stderr)
    if faults:
        raise typer.Exit(1)
    if not first:
        raise HabitusError("No report that Habitus wrote was found")


def _reports(paths: list[Path], faults: list[str]) -> Iterator[Report]:
    """Other files are passed over in a folder, and are a fault if they were named."""
    from dicom_sr import ForeignReportError, ResultError, read_sr
    from service.imaging.files import UnreadableError, find_files, read_instance

    named = set(paths)
    for path in find_files(paths):
        try:
            dataset = read_instance(path).dataset
            yield dataset, read_sr(dataset)
        except (UnreadableError, ResultError) as error:
            is_other = (
                error.problem.stray
                if isinstance(error, UnreadableError)
                else isinstance(error, ForeignReportError)
            )
            if path in named or not is_other:
                faults.append(f"{path}: {error}")


def _print_json(reports: Iterable[Report]) -> None:
    from dicom_sr import to_json

    for _, result in reports:
        sys.stdout.buffer.write(f"{to_json(result, indent=None)}\n".encode())


def _print_csv(reports: Iterable[Report]) -> None:
    import shutil
    import tempfile

    from service.audit.rows import COLUMNS
    from service.audit.tables import csv_table

    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "series.csv")
        with csv_table(table, list(COLUMNS), "utf-8-sig") as write:
            for report in reports:
                for row in _rows(*report):
                    write(row)
        with table.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)


def _rows(dataset: "Dataset", result: "StudyResult") -> Iterator["Row"]:
    from service.audit.extent import Extent
    from service.audit.rows import result_row
    from service.audit.studies import STUDY_FACTS, facts_of

    for series in result.series:
        facts = facts_of(dataset, STUDY_FACTS) | {
            "SeriesInstanceUID": series.series_uid,
            "Modality": series.modality or "",
            "SeriesNumber": str(series.number),
            "SeriesDescription": series.description or "",
        }
        yield result_row(facts, series, result.notes, Extent())
