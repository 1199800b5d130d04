"""The table's columns, and one series as a row. The columns follow the result types."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from datetime import date
from typing import Any, get_args, get_type_hints

from dicom_sr.checks import CHECKS
from dicom_sr.results import BodySize, RangeMeasures, SeriesResult, SliceMeasures, Status
from service.audit.extent import Extent
from service.audit.sources.tree import FOLDER
from service.audit.studies import Facts, count_of, day_of

# Only values that are present. A date is ISO text, so that a row is plain JSON.
Row = dict[str, Any]

_FROM_HEADER = {
    "patient_id": "PatientID",
    "patient_id_issuer": "IssuerOfPatientID",
    "accession_number": "AccessionNumber",
    "study_uid": "StudyInstanceUID",
    "series_uid": "SeriesInstanceUID",
    "folder": FOLDER,
    "modality": "Modality",
    "series_description": "SeriesDescription",
    "station": "StationName",
    "scanner_make": "Manufacturer",
    "scanner_model": "ManufacturerModelName",
    "ethnic_group": "EthnicGroup",
}


def _columns_of(kind: type, prefix: str = "") -> Iterator[tuple[str, type]]:
    hints = get_type_hints(kind)
    for field in fields(kind):
        numeric = float in (hints[field.name], *get_args(hints[field.name]))
        yield prefix + field.name, float if numeric else str


def _check_columns() -> Iterator[tuple[str, type]]:
    for name, kind in CHECKS.items():
        value = float if kind.numeric else str
        spread = {"low": float, "high": float} if kind.numeric else {"confidence": float}
        parts = {"verdict": str, "header": value, "estimate": value, **spread, "reason": str}
        yield from ((check_column(name, part), type_) for part, type_ in parts.items())


def check_column(name: str, part: str) -> str:
    """As in `weight_verdict` and `weight_header_kg`."""
    unit = CHECKS[name].unit if part in ("header", "estimate", "low", "high") else None
    return f"{name}_{part}_{unit.lower()}" if unit else f"{name}_{part}"


COLUMNS: Mapping[str, type] = {
    "study_month": str,
    "study_date": date,
    **dict.fromkeys(_FROM_HEADER, str),
    "series_number": int,
    "status": str,
    "reason": str,
    "notes": str,
    **dict(_check_columns()),
    **dict(_columns_of(BodySize)),
    **dict(_columns_of(SliceMeasures, "l3_")),
    **dict(_columns_of(RangeMeasures, "t12_l4_")),
    **dict(_columns_of(Extent)),
    "composition_reason": str,
    "muscular_fat_counted": str,
    "models": str,
}


def unanalyzed_row(facts: Facts, status: Status, reason: str | None) -> Row:
    day = day_of(facts)
    return _present(
        {
            "study_month": day and day.isoformat()[:7],
            "study_date": day and day.isoformat(),
            **{column: facts.get(keyword) for column, keyword in _FROM_HEADER.items()},
            "series_number": count_of(facts, "SeriesNumber"),
            "status": status,
            "reason": reason,
        }
    )


def result_row(facts: Facts, series: SeriesResult, notes: Sequence[str], extent: Extent) -> Row:
    values: dict[str, Any] = {
        "notes": (*series.notes, *notes),
        "models": ", ".join(f"{model.name} {model.version}" for model in series.models),
        **asdict(extent),
    }
    for name, check in series.checks.items():
        values |= {check_column(name, part): value for part, value in asdict(check).items()}
    if series.body_size:
        values |= asdict(series.body_size)
    if found := series.composition:
        values |= {"composition_reason": found.reason, "muscular_fat_counted": found.muscular_fat}
        for prefix, measures in (("l3_", found.l3), ("t12_l4_", found.t12_l4)):
            if measures:
                values |= {prefix + name: value for name, value in asdict(measures).items()}
    return unanalyzed_row(facts, series.status, series.reason) | _present(values)


def _present(values: Mapping[str, Any]) -> Row:
    return {
        column: _cell(value, COLUMNS[column])
        for column, value in values.items()
        if column in COLUMNS and value not in (None, "", ())
    }


def _cell(value: Any, kind: type) -> Any:
    if isinstance(value, tuple):
        return ". ".join(value)
    return str(value) if kind is date else kind(value)
