"""The tissue masks as a binary DICOM Segmentation on the source grid."""

from collections.abc import Sequence

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.config import disable_value_validation
from pydicom.uid import CTImageStorage
from pydicom.valuerep import format_number_as_ds

from dicom_sr import codes
from dicom_sr.errors import ResultError
from dicom_sr.header import SEG, write_header
from dicom_sr.provenance import PRODUCT, Provenance, derive_uid
from dicom_sr.results import Composition, Model, Tissue
from dicom_sr.sources import SourceFrame, long_string, patient_and_study, reference, text
from dicom_sr.tissues import TISSUE_LABELS, TISSUE_RGB

_GEOMETRY = (
    ("PlanePositionSequence", "ImagePositionPatient", 3),
    ("PlaneOrientationSequence", "ImageOrientationPatient", 6),
    ("PixelMeasuresSequence", "PixelSpacing", 2),
)


@disable_value_validation()  # pydicom's warnings quote the source's malformed values
def build_seg(
    frames: Sequence[SourceFrame],
    labels: NDArray[np.uint8],
    composition: Composition,
    provenance: Provenance,
) -> Dataset:
    """Encode `labels[frame, row, column]`, which holds `Tissue` numbers and 0 elsewhere.

    The frames are of one stack, in any order. All four segments are described, present or not.
    """
    _check_input(frames, labels)
    source = frames[0].dataset
    series_uid = provenance.uid("seg", text(source, "SeriesInstanceUID"))
    stand_ins = _stand_ins(frames)
    built = hd.seg.Segmentation(
        source_images=stand_ins,
        pixel_array=labels,
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[
            _segment(tissue, composition.tissue_model, series_uid) for tissue in Tissue
        ],
        content_label="BODY_COMPOSITION",
        content_description="Muscle and fat. Not a medical device.",
        content_creator_name=f"{PRODUCT}^",
        # `write_header` has the last word on these.
        series_instance_uid=series_uid,
        series_number=1,
        sop_instance_uid=series_uid,
        instance_number=1,
        manufacturer=PRODUCT,
        manufacturer_model_name=PRODUCT,
        software_versions="0",
        device_serial_number="0",
    )
    seg = Dataset()  # a plain one: the index inside `built` knows only the stand-ins
    seg.update(built)
    _point_to_sources(
        seg, {item.SOPInstanceUID: frame for item, frame in zip(stand_ins, frames, strict=True)}
    )
    for item in (*seg.DimensionOrganizationSequence, *seg.DimensionIndexSequence):
        item.DimensionOrganizationUID = derive_uid("dimensions", series_uid)
    models = (composition.tissue_model, composition.level_model)
    write_header(seg, SEG, source, series_uid, provenance, models)
    return seg


def _check_input(frames: Sequence[SourceFrame], labels: NDArray[np.uint8]) -> None:
    if not frames:
        raise ResultError("A segmentation needs at least one source frame")
    grids = {(len(frames), f.dataset.get("Rows"), f.dataset.get("Columns")) for f in frames}
    if grids != {labels.shape}:
        raise ResultError(f"Labels of shape {labels.shape} are not on the source grid {grids}")
    if labels.max() > max(Tissue):
        raise ResultError(f"Label {labels.max()} is not a tissue")


def _segment(tissue: Tissue, model: Model, series_uid: str) -> hd.seg.SegmentDescription:
    return hd.seg.SegmentDescription(
        segment_number=int(tissue),
        segment_label=TISSUE_LABELS[tissue],
        segmented_property_category=codes.TISSUE,
        segmented_property_type=codes.TISSUES[tissue],
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=long_string(model.name),
            family=codes.ARTIFICIAL_INTELLIGENCE,
            version=long_string(model.version),
        ),
        tracking_id=TISSUE_LABELS[tissue],
        tracking_uid=derive_uid("segment", series_uid, int(tissue)),
        display_color=hd.color.CIELabColor.from_rgb(*TISSUE_RGB[tissue]),
    )


def _stand_ins(frames: Sequence[SourceFrame]) -> list[Dataset]:
    """One anonymous single-frame header for each frame, holding its geometry alone.

    Given the real headers, highdicom refuses many that scanners write, warns with the patient's
    name, edits shared functional groups in place, and cannot take part of a multi-frame image.
    """
    source = frames[0].dataset
    common = patient_and_study(Dataset())
    common.PatientName = common.ReferringPhysicianName = None
    common.SOPClassUID = CTImageStorage
    common.Modality = "CT"
    common.SeriesInstanceUID = text(source, "SeriesInstanceUID")
    common.FrameOfReferenceUID = text(source, "FrameOfReferenceUID") or derive_uid(
        "frame of reference", common.SeriesInstanceUID
    )
    common.Rows, common.Columns = source.Rows, source.Columns
    if any(text(frame.dataset, "LossyImageCompression") == "01" for frame in frames):
        common.LossyImageCompression = "01"

    stand_ins = []
    for index, frame in enumerate(frames):
        item = Dataset()
        item.update(common)
        item.SOPInstanceUID = f"2.25.{index}"
        for macro, keyword, count in _GEOMETRY:
            values = frame.numbers(macro, keyword)
            if len(values) != count or not np.isfinite(values).all():
                raise ResultError(f"A source frame has no usable {keyword}")
            setattr(item, keyword, [format_number_as_ds(value) for value in values])
        stand_ins.append(item)
    thickness = format_number_as_ds(_thickness_mm(frames[0], _gaps_mm(stand_ins)))
    for item in stand_ins:
        item.SliceThickness = thickness
    return stand_ins


def _gaps_mm(stand_ins: Sequence[Dataset]) -> NDArray[np.float64]:
    normal = hd.spatial.get_normal_vector(stand_ins[0].ImageOrientationPatient)
    positions_mm = np.array([item.ImagePositionPatient for item in stand_ins], float) @ normal
    gaps_mm = np.diff(np.sort(positions_mm))
    if not gaps_mm.all():
        raise ResultError("Two source frames share a position")
    return gaps_mm


def _thickness_mm(frame: SourceFrame, gaps_mm: NDArray[np.float64]) -> float:
    """A SEG must state a thickness. Where the source has none, the usual gap stands for it."""
    stated = frame.numbers("PixelMeasuresSequence", "SliceThickness")
    if stated and 0 < stated[0] < np.inf:
        return stated[0]
    return round(float(np.median(gaps_mm)), 4) if gaps_mm.size else 1.0


def _point_to_sources(seg: Dataset, frames: dict[str, SourceFrame]) -> None:
    """Turn each reference to a stand-in into one to the frame that it stood for."""
    # Segments on one slice may share an item, which must be looked up before it is changed.
    items = [
        (item, item.ReferencedSOPInstanceUID)
        for group in seg.PerFrameFunctionalGroupsSequence
        for item in group.DerivationImageSequence[0].SourceImageSequence
    ]
    references = {uid: frame.reference() for uid, frame in frames.items()}
    for item, uid in items:
        item.update(references[uid])
    instances = {frame.dataset.SOPInstanceUID: frame.dataset for frame in frames.values()}
    seg.SourceImageSequence = [reference(dataset) for dataset in instances.values()]
    seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list(seg.SourceImageSequence)


def find_frame(seg: Dataset, tissue: Tissue, source: SourceFrame) -> int | None:
    """The number of the SEG's frame that holds this tissue on this slice, if there is one."""
    wanted = source.reference()
    for number, group in enumerate(seg.PerFrameFunctionalGroupsSequence, start=1):
        if group.SegmentIdentificationSequence[0].ReferencedSegmentNumber == tissue:
            item = group.DerivationImageSequence[0].SourceImageSequence[0]
            if all(item.get(element.keyword) == element.value for element in wanted):
                return number
    return None
