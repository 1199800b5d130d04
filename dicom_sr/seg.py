"""The tissue masks as a binary DICOM Segmentation on the source grid."""

from collections.abc import Sequence

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.config import disable_value_validation
from pydicom.tag import Tag
from pydicom.valuerep import format_number_as_ds

from dicom_sr import codes, packed
from dicom_sr.errors import ResultError
from dicom_sr.header import SEG, write_header
from dicom_sr.provenance import PRODUCT, Provenance, derive_uid
from dicom_sr.results import Composition, Model, Tissue
from dicom_sr.sources import SourceFrame, long_string, packed_reference, packed_series, text
from dicom_sr.tissues import TISSUE_LABELS, TISSUE_RGB

Values = NDArray[np.float64]

_FIXED = {
    "ImageType": ["DERIVED", "PRIMARY"],
    "PositionReferenceIndicator": "",
    "SamplesPerPixel": 1,
    "PhotometricInterpretation": "MONOCHROME2",
    "BitsAllocated": 1,
    "BitsStored": 1,
    "HighBit": 0,
    "PixelRepresentation": 0,
    "SegmentationType": "BINARY",
    "SegmentsOverlap": "NO",
    "ContentLabel": "BODY_COMPOSITION",
    "ContentDescription": "Muscle and fat. Not a medical device.",
    "ContentCreatorName": f"{PRODUCT}^",
    "PresentationLUTShape": "IDENTITY",
}
_DIMENSIONS = (
    ("SegmentIdentificationSequence", "ReferencedSegmentNumber", "Referenced Segment Number"),
    ("PlanePositionSequence", "ImagePositionPatient", "Image Position Patient"),
)
_PER_FRAME = "PerFrameFunctionalGroupsSequence"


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
    orientation = _geometry(frames, "PlaneOrientationSequence", "ImageOrientationPatient", 6)[0]
    origins_mm = _geometry(frames, "PlanePositionSequence", "ImagePositionPatient", 3)
    heights_mm = origins_mm @ hd.spatial.get_normal_vector(orientation)
    order = [int(index) for index in np.argsort(-heights_mm)]
    gaps_mm = -np.diff(heights_mm[order])
    if not gaps_mm.all():
        raise ResultError("Two source frames share a position")

    seg = _item(**_FIXED)
    seg.FrameOfReferenceUID = text(source, "FrameOfReferenceUID") or derive_uid(
        "frame of reference", text(source, "SeriesInstanceUID")
    )
    is_lossy = any(text(frame.dataset, "LossyImageCompression") == "01" for frame in frames)
    seg.LossyImageCompression = "01" if is_lossy else "00"
    seg.SegmentSequence = [_segment(one, composition.tissue_model, series_uid) for one in Tissue]
    seg.SharedFunctionalGroupsSequence = [_shared(frames, orientation, origins_mm, gaps_mm)]
    _write_dimensions(seg, derive_uid("dimensions", series_uid))
    _write_frames(seg, frames, labels, origins_mm, order)
    instances = {text(frame.dataset, "SOPInstanceUID"): frame.dataset for frame in frames}.values()
    packed.put(seg, "SourceImageSequence", map(packed_reference, instances))
    series = packed_series("ReferencedInstanceSequence", list(instances))
    packed.put(seg, "ReferencedSeriesSequence", [series])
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


def _item(**attributes: object) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item


def _geometry(frames: Sequence[SourceFrame], macro: str, keyword: str, count: int) -> Values:
    rows = [frame.numbers(macro, keyword) for frame in frames]
    if any(len(row) != count for row in rows) or not np.isfinite(rows).all():
        raise ResultError(f"A source frame has no usable {keyword}")
    return np.array(rows)


def _decimals(values: Values) -> list[str]:
    return [format_number_as_ds(float(value)) for value in values]


def _shared(
    frames: Sequence[SourceFrame], orientation: Values, origins_mm: Values, gaps_mm: Values
) -> Dataset:
    measures = _item(
        PixelSpacing=_decimals(_geometry(frames, "PixelMeasuresSequence", "PixelSpacing", 2)[0]),
        SliceThickness=format_number_as_ds(_thickness_mm(frames[0], gaps_mm)),
    )
    step_mm, _ = hd.spatial.get_volume_positions(origins_mm.tolist(), orientation.tolist())
    if step_mm and len(frames) > 1:
        measures.SpacingBetweenSlices = format_number_as_ds(float(step_mm))
    plane = _item(ImageOrientationPatient=_decimals(orientation))
    return _item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[plane])


def _thickness_mm(frame: SourceFrame, gaps_mm: Values) -> float:
    """A SEG must state a thickness. Where the source has none, the usual gap stands for it."""
    stated = frame.numbers("PixelMeasuresSequence", "SliceThickness")
    if stated and 0 < stated[0] < np.inf:
        return stated[0]
    return round(float(np.median(gaps_mm)), 4) if gaps_mm.size else 1.0


def _write_dimensions(seg: Dataset, uid: str) -> None:
    seg.DimensionOrganizationSequence = [_item(DimensionOrganizationUID=uid)]
    seg.DimensionIndexSequence = [
        _item(
            DimensionOrganizationUID=uid,
            FunctionalGroupPointer=Tag(macro),
            DimensionIndexPointer=Tag(keyword),
            DimensionDescriptionLabel=label,
        )
        for macro, keyword, label in _DIMENSIONS
    ]


def _write_frames(
    seg: Dataset,
    frames: Sequence[SourceFrame],
    labels: NDArray[np.uint8],
    origins_mm: Values,
    order: Sequence[int],
) -> None:
    """By tissue, then in `order`. Empty frames are left out, unless all are empty."""
    masks = {
        (tissue, index): np.packbits(labels[index] == tissue, bitorder="little")
        for index in order
        for tissue in map(int, Tissue)
    }
    every = [(int(tissue), index) for tissue in Tissue for index in order]
    kept = [key for key in every if masks[key].any()] or every
    used = {index for _, index in kept}
    planes = {index: plane for plane, index in enumerate((i for i in order if i in used), 1)}
    derivations = [_derivation(frame) for frame in frames]
    positions = [
        _group("PlanePositionSequence", "ImagePositionPatient", *_decimals(origin))
        for origin in origins_mm
    ]
    items = (
        derivations[index]
        + _group("FrameContentSequence", "DimensionIndexValues", tissue, planes[index])
        + positions[index]
        + _identification(tissue)
        for tissue, index in kept
    )
    packed.put(seg, _PER_FRAME, items)
    seg.NumberOfFrames = len(kept)
    seg.Rows, seg.Columns = labels.shape[1:]
    bits = _without_padding([masks[key] for key in kept], labels[0].size)
    seg.add_new("PixelData", "OB", bits + bytes(len(bits) % 2))


def _without_padding(masks: Sequence[NDArray[np.uint8]], pixels: int) -> bytes:
    """Frames follow each other bit by bit, and eight of any size fill whole bytes."""
    if pixels % 8:
        eights = (np.array(masks[start : start + 8]) for start in range(0, len(masks), 8))
        unpacked = (np.unpackbits(one, 1, pixels, "little") for one in eights)
        masks = [np.packbits(one, bitorder="little") for one in unpacked]
    return b"".join(mask.data for mask in masks)


def _group(macro: str, keyword: str, *values: str | int) -> bytes:
    return packed.sequence(macro, packed.element(keyword, *values))


def _identification(tissue: int) -> bytes:
    return _group("SegmentIdentificationSequence", "ReferencedSegmentNumber", tissue)


def _derivation(frame: SourceFrame) -> bytes:
    source = (
        packed_reference(frame.dataset, frame.referenced_number)
        + packed.element("SpatialLocationsPreserved", "YES")
        + packed.code("PurposeOfReferenceCodeSequence", codes.PROCESSED_IMAGE)
    )
    return packed.sequence(
        "DerivationImageSequence",
        packed.sequence("SourceImageSequence", source)
        + packed.code("DerivationCodeSequence", codes.SEGMENTATION),
    )


def find_frame(seg: Dataset, tissue: Tissue, source: SourceFrame) -> int | None:
    """The number of the frame from `build_seg` that holds this tissue on this slice, if any."""
    first, last = _derivation(source), _identification(tissue)
    for number, item in enumerate(packed.items_of(seg, _PER_FRAME), start=1):
        if item.startswith(first) and item.endswith(last):
            return number
    return None
