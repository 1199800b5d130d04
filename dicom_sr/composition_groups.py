"""The SR's measurement groups for body composition, written and read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset
from pydicom.sr.coding import Code

from dicom_sr import codes
from dicom_sr.content import (
    CONTAINS,
    MODIFIER,
    Content,
    Item,
    code_item,
    image_item,
    model_items,
    note_items,
    number_item,
    required,
    text_item,
    uid_item,
)
from dicom_sr.groups import Groups
from dicom_sr.measures import RANGE_MEASURES, SLICE_MEASURES, Measure
from dicom_sr.results import Composition, RangeMeasures, SliceMeasures, Tissue
from dicom_sr.seg import find_frame
from dicom_sr.sources import SourceFrame, reference
from dicom_sr.tissues import TISSUE_LABELS

GroupIndex = Mapping[tuple[Code, Code | None], Content]
"""The groups of one series, by Finding and Finding Site."""


@dataclass(frozen=True)
class _Site:
    label: str
    code: Code
    measures: Sequence[Measure]
    positions: Mapping[str, Code]


@dataclass(frozen=True)
class _Region:
    """Where a tissue was measured: the items that say so, and the template that they make."""

    items: Sequence[Item] = ()
    template: str = "1501"
    segment: Dataset | None = None


_L3 = _Site("L3", codes.VERTEBRAE["L3"], SLICE_MEASURES, {"z_mm": codes.SLICE_Z})
_T12_L4 = _Site(
    "T12 to L4", codes.T12_L4, RANGE_MEASURES, {"t12_z_mm": codes.T12_Z, "l4_z_mm": codes.L4_Z}
)


def composition_groups(
    groups: Groups, composition: Composition, seg: Dataset | None, l3_frame: SourceFrame | None
) -> Iterator[Dataset]:
    """`seg` and `l3_frame`, where given, belong to this series."""
    yield groups.make(
        "Body composition",
        codes.COMPOSITION,
        [
            text_item(codes.REASON, composition.reason),
            code_item(codes.MUSCULAR_FAT_RULE, codes.MUSCULAR_FAT_RULES[composition.muscular_fat]),
            *model_items(composition.tissue_model),
        ],
    )
    if l3 := composition.l3:
        regions = {tissue: _planar_region(tissue, seg, l3_frame) for tissue in Tissue}
        height = [
            number_item(codes.SMI_HEIGHT, l3.height_m, "m"),
            text_item(codes.HEIGHT_SOURCE, l3.height_source),
        ]
        yield from _site_groups(groups, composition, _L3, l3, regions, height)
    if t12_l4 := composition.t12_l4:
        regions = {tissue: _volume_region(tissue, seg) for tissue in Tissue}
        yield from _site_groups(groups, composition, _T12_L4, t12_l4, regions)
    levels = [
        number_item(codes.LEVEL_Z, z_mm, "mm", [_level_name(name)])
        for name, z_mm in composition.levels_z_mm.items()
    ]
    yield groups.make(
        "Vertebral levels", codes.LEVELS, [*levels, *model_items(composition.level_model)]
    )


def _level_name(name: str) -> Item:
    coded = code_item(codes.SITE, codes.VERTEBRAE.get(name), MODIFIER)
    return coded or text_item(codes.LEVEL_NAME, name, MODIFIER)


def _planar_region(tissue: Tissue, seg: Dataset | None, frame: SourceFrame | None) -> _Region:
    if frame is None:
        return _Region()
    number = None if seg is None else find_frame(seg, tissue, frame)
    if seg is None or number is None:
        return _Region([image_item(codes.SOURCE_IMAGE, frame.reference())])
    # The frame implies the segment, and validators refuse a reference that names both.
    items = [
        image_item(codes.SEGMENT_FRAME, reference(seg, number)),
        image_item(codes.SEGMENT_SOURCE_IMAGE, frame.reference()),
    ]
    return _Region(items, "1410", seg.SegmentSequence[tissue - 1])


def _volume_region(tissue: Tissue, seg: Dataset | None) -> _Region:
    if seg is None:
        return _Region()
    segment = reference(seg)
    segment.ReferencedSegmentNumber = int(tissue)
    source_uid = seg.ReferencedSeriesSequence[0].SeriesInstanceUID
    items = [
        image_item(codes.SEGMENT, segment),
        uid_item(codes.SEGMENT_SOURCE_SERIES, source_uid, CONTAINS),
    ]
    return _Region(items, "1411", seg.SegmentSequence[tissue - 1])


def _site_groups(
    groups: Groups,
    composition: Composition,
    site: _Site,
    values: SliceMeasures | RangeMeasures,
    regions: Mapping[Tissue, _Region],
    extra: Sequence[Item] = (),
) -> Iterator[Dataset]:
    """One group for each tissue, then one for the indices, the positions and the notes."""

    def site_item() -> Item:
        return code_item(codes.SITE, site.code, MODIFIER)

    def measurements(tissue: Tissue | None) -> Iterator[Item]:
        for measure in site.measures:
            if measure.tissue is tissue:
                # A segment can reach beyond T12 to L4, so each of those values states its range.
                modifiers = [site_item()] if site is _T12_L4 else []
                value = getattr(values, measure.field)
                number = number_item(measure.concept, value, measure.unit, modifiers)
                yield number or code_item(codes.WITHHELD, measure.concept)

    for tissue, region in regions.items():
        items = [
            *region.items,
            site_item(),
            *measurements(tissue),
            code_item(codes.HAS_NOTES, codes.YES if values.notes else None),
            *model_items(composition.tissue_model),
        ]
        label = f"{TISSUE_LABELS[tissue]}, {site.label}"
        yield groups.make(label, codes.TISSUES[tissue], items, region.template, region.segment)
    positions = [
        number_item(concept, getattr(values, field), "mm", model_items(composition.level_model))
        for field, concept in site.positions.items()
    ]
    items = [
        site_item(),
        *measurements(None),
        *extra,
        *positions,
        *note_items(values.notes),
        *model_items(composition.tissue_model),
    ]
    yield groups.make(f"Indices, {site.label}", codes.INDICES, items)


def read_composition(groups: GroupIndex) -> Composition | None:
    overview = groups.get((codes.COMPOSITION, None))
    if overview is None:
        return None
    levels = required(groups.get((codes.LEVELS, None)), codes.LEVELS)
    l3 = t12_l4 = None
    if indices := groups.get((codes.INDICES, _L3.code)):
        l3 = SliceMeasures(
            height_m=indices.number(codes.SMI_HEIGHT),
            height_source=indices.text(codes.HEIGHT_SOURCE),
            **_read_site(groups, _L3),
        )
    if (codes.INDICES, _T12_L4.code) in groups:
        t12_l4 = RangeMeasures(**_read_site(groups, _T12_L4))
    return Composition(
        l3=l3,
        t12_l4=t12_l4,
        reason=overview.text(codes.REASON),
        muscular_fat=overview.choice(codes.MUSCULAR_FAT_RULE, codes.MUSCULAR_FAT_RULES),
        levels_z_mm=dict(map(_read_level, levels.all(codes.LEVEL_Z))),
        tissue_model=required(overview.model(), codes.ALGORITHM_NAME),
        level_model=required(levels.model(), codes.ALGORITHM_NAME),
    )


def _read_site(groups: GroupIndex, site: _Site) -> dict[str, Any]:
    indices = groups[codes.INDICES, site.code]
    fields: dict[str, Any] = {"notes": indices.notes()}
    for field, concept in site.positions.items():
        fields[field] = required(indices.number(concept), concept)
    for measure in site.measures:
        finding = codes.TISSUES[measure.tissue] if measure.tissue else codes.INDICES
        group = required(groups.get((finding, site.code)), finding)
        fields[measure.field] = group.number(measure.concept)
    return fields


def _read_level(item: Content) -> tuple[str, float]:
    name = item.text(codes.LEVEL_NAME)
    z_mm = item.value
    return (
        item.choice(codes.SITE, codes.VERTEBRAE) if name is None else name,
        required(z_mm if isinstance(z_mm, float) else None, codes.LEVEL_Z),
    )
