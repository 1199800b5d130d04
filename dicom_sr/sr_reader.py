"""Our SR back into a result, from its content tree."""

from dataclasses import replace

from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.sr.coding import Code

from dicom_sr import codes
from dicom_sr.checks import CHECKS
from dicom_sr.composition_groups import GroupIndex, read_composition
from dicom_sr.content import Content, required
from dicom_sr.errors import ForeignReportError, ResultError
from dicom_sr.groups import read_body_size, read_check, read_series
from dicom_sr.provenance import is_own
from dicom_sr.results import SeriesResult, StudyResult

_CHECKS_BY_CONCEPT = {kind.concept: kind for kind in CHECKS.values()}
_DAMAGED = "The report's content tree is damaged or cut short"


def read_sr(dataset: Dataset) -> StudyResult:
    """The result that `build_sr` encoded. Groups and items that a later version added are ignored.

    Raises `ForeignReportError` for any other object, and `ResultError` for a damaged report.
    """
    try:
        return _read_study(dataset)
    except ResultError:
        raise
    except Exception:  # pydicom has no base error for a malformed value, and may quote it
        raise ResultError(_DAMAGED) from None


def _read_study(dataset: Dataset) -> StudyResult:
    tree = dataset.get_item("ContentSequence")
    # pydicom parses whatever is left of a truncated file, which would lose groups unnoticed.
    if isinstance(tree, RawDataElement) and len(tree.value or b"") < tree.length:
        raise ResultError(_DAMAGED)
    root = Content(dataset)
    overview = next((item for item in root.all(codes.EVALUATIONS) if item.all(codes.SCHEMA)), None)
    if overview is None:
        if dataset.get("Modality") == "SR" and is_own(dataset):
            raise ResultError(_DAMAGED)
        raise ForeignReportError("This is not a structured report that Habitus wrote")
    # Order, not the UID, ties groups to their series: a result may list one UID twice.
    series: list[dict[tuple[Code, Code | None], Content]] = []
    for measurements in root.all(codes.MEASUREMENTS):
        for group in measurements.all(codes.GROUP):
            finding = required(group.code(codes.FINDING), codes.FINDING)
            if finding == codes.SERIES:
                series.append({})
            series[-1][finding, group.code(codes.SITE)] = group
    return StudyResult(
        schema=int(required(overview.text(codes.SCHEMA), codes.SCHEMA)),
        study_uid=str(dataset.StudyInstanceUID),
        series=tuple(map(_read_series, series)),
        notes=overview.notes(),
    )


def _read_series(groups: GroupIndex) -> SeriesResult:
    body_size = groups.get((codes.BODY_SIZE, None))
    return replace(
        read_series(required(groups.get((codes.SERIES, None)), codes.SERIES)),
        checks={
            kind.name: read_check(kind, group)
            for (finding, _), group in groups.items()
            if (kind := _CHECKS_BY_CONCEPT.get(finding))
        },
        body_size=read_body_size(body_size) if body_size else None,
        composition=read_composition(groups),
    )
