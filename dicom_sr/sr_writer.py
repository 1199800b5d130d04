"""A study's result as one Comprehensive 3D SR that follows TID 1500."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from pydicom import Dataset
from pydicom.config import disable_value_validation

from dicom_sr import codes, packed
from dicom_sr.composition_groups import composition_groups
from dicom_sr.content import (
    CONTEXT,
    MODIFIER,
    Item,
    code_item,
    container,
    note_items,
    text_item,
    uid_item,
)
from dicom_sr.errors import ResultError
from dicom_sr.groups import Groups, series_groups
from dicom_sr.header import SR, device_uid, write_header
from dicom_sr.provenance import PRODUCT, Provenance, instance_uid
from dicom_sr.results import Model, StudyResult
from dicom_sr.sources import SourceFrame, can_reference, packed_series, text
from dicom_sr.wording import DISCLAIMER, describe_composition, describe_flags


@disable_value_validation()  # pydicom's warnings quote the source's malformed values
def build_sr(
    result: StudyResult,
    sources: Mapping[str, Sequence[Dataset]],
    provenance: Provenance,
    *,
    seg: Dataset | None = None,
    l3_frame: SourceFrame | None = None,
    predecessor: Dataset | None = None,
) -> Dataset:
    """Encode the whole result.

    `sources` holds headers by series UID; patient and study come from the first of them. The
    measurements of the series that `seg` and `l3_frame` belong to reference them. `predecessor`
    is the header of the report that this one replaces.
    """
    datasets = [dataset for series in sources.values() for dataset in series]
    if not datasets:
        raise ResultError("A report needs at least one source header")
    groups = list(_groups(result, provenance, seg, l3_frame))
    sr = container(
        provenance.title,
        [
            *_context(result, provenance),
            _overview(result),
            container(codes.MEASUREMENTS, groups) if groups else None,
        ],
        template="1500",
        relationship=None,
    )
    sr.CompletionFlag = "COMPLETE"
    sr.VerificationFlag = "UNVERIFIED"  # only a person can verify
    sr.PerformedProcedureCodeSequence = []
    sr.ReferencedPerformedProcedureStepSequence = []
    referenced = [*datasets, l3_frame.dataset if l3_frame else None, seg]
    if evidence := _hierarchy(result.study_uid, (item for item in referenced if item is not None)):
        packed.put(sr, "CurrentRequestedProcedureEvidenceSequence", evidence)
    series_uid = provenance.uid("sr")
    if predecessor is not None and predecessor.SOPInstanceUID != instance_uid(series_uid):
        earlier = _hierarchy(predecessor.StudyInstanceUID, [predecessor])
        packed.put(sr, "PredecessorDocumentsSequence", earlier)
    models = [model for series in result.series for model in series.models]
    write_header(sr, SR, datasets[0], series_uid, provenance, models)
    sr.StudyInstanceUID = result.study_uid
    return sr


def _context(result: StudyResult, provenance: Provenance) -> Iterator[Item]:
    yield code_item(codes.LANGUAGE, codes.ENGLISH, MODIFIER)
    yield code_item(codes.OBSERVER_TYPE, codes.DEVICE, CONTEXT)
    yield uid_item(codes.OBSERVER_UID, device_uid(Model(PRODUCT, provenance.software_version)))
    yield text_item(codes.OBSERVER_NAME, f"{PRODUCT} {provenance.software_version}", CONTEXT)
    modalities = {series.modality for series in result.series}
    procedures = [code for modality, code in codes.PROCEDURES.items() if modality in modalities]
    for procedure in procedures or [codes.OTHER_PROCEDURE]:
        yield code_item(codes.PROCEDURE, procedure, MODIFIER)


def _overview(result: StudyResult) -> Item:
    """What a person should read first."""
    return container(
        codes.EVALUATIONS,
        [
            text_item(codes.INTENDED_USE, DISCLAIMER),
            code_item(codes.FLAGGED, codes.YES if result.flagged else codes.NO),
            *(text_item(codes.FLAG, flag) for flag in describe_flags(result)),
            *(text_item(codes.IN_WORDS, line) for line in describe_composition(result)),
            *note_items(result.notes),
            text_item(codes.SCHEMA, str(result.schema)),
        ],
    )


def _groups(
    result: StudyResult, provenance: Provenance, seg: Dataset | None, l3_frame: SourceFrame | None
) -> Iterator[Dataset]:
    seg_series = None if seg is None else seg.ReferencedSeriesSequence[0].SeriesInstanceUID
    l3_series = None if l3_frame is None else text(l3_frame.dataset, "SeriesInstanceUID")
    for index, series in enumerate(result.series):
        groups = Groups(series, seed=provenance.uid("groups", index))
        yield from series_groups(groups)
        if series.composition:
            yield from composition_groups(
                groups,
                series.composition,
                seg if series.series_uid == seg_series else None,
                l3_frame if series.series_uid == l3_series else None,
            )


def _hierarchy(study_uid: str, datasets: Iterable[Dataset]) -> list[bytes]:
    """References by study, series and instance. Headers without their UIDs are left out."""
    by_series: dict[str, dict[str, Dataset]] = {}
    for dataset in filter(can_reference, datasets):
        instances = by_series.setdefault(text(dataset, "SeriesInstanceUID"), {})
        instances[text(dataset, "SOPInstanceUID")] = dataset
    series = [packed_series("ReferencedSOPSequence", [*one.values()]) for one in by_series.values()]
    study = packed.sequence("ReferencedSeriesSequence", *series)
    return [study + packed.element("StudyInstanceUID", study_uid)] if series else []
