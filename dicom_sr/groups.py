"""The measurement groups of the SR: what they share, and those that describe a series."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pydicom import Dataset
from pydicom.sr.coding import Code

from dicom_sr import codes
from dicom_sr.checks import CHECKS, CheckKind
from dicom_sr.content import (
    CONTEXT,
    MODIFIER,
    Content,
    Item,
    code_item,
    container,
    model_items,
    note_items,
    number_item,
    required,
    text_item,
    uid_item,
)
from dicom_sr.errors import ResultError
from dicom_sr.provenance import derive_uid
from dicom_sr.results import BodySize, Check, SeriesResult
from dicom_sr.wording import series_name


@dataclass(frozen=True)
class Groups:
    """Makes the groups of one series. Their tracking UIDs derive from `seed`."""

    series: SeriesResult
    seed: str

    def make(
        self,
        label: str,
        finding: Code,
        items: Iterable[Item],
        template: str = "1501",
        segment: Dataset | None = None,
    ) -> Dataset:
        """A group that references a segment repeats that segment's tracking identifiers."""
        if segment is None:
            name, uid = f"{series_name(self.series)}: {label}", derive_uid(self.seed, label)
        else:
            name, uid = segment.TrackingID, segment.TrackingUID
        head = [
            text_item(codes.TRACKING_ID, name, CONTEXT),
            uid_item(codes.TRACKING_UID, uid),
            code_item(codes.FINDING, finding),
        ]
        tail = uid_item(codes.SERIES_UID, self.series.series_uid)
        return container(codes.GROUP, [*head, *items, tail], template)


def series_groups(groups: Groups) -> Iterator[Dataset]:
    """The series' own group, then one for each check and one for body size."""
    series = groups.series
    number = None if series.number is None else str(series.number)
    yield groups.make(
        "Status",
        codes.SERIES,
        [
            text_item(codes.MODALITY, series.modality),
            text_item(codes.SERIES_NUMBER, number),
            text_item(codes.DESCRIPTION, series.description),
            code_item(codes.STATUS, codes.STATUSES[series.status]),
            text_item(codes.REASON, series.reason),
            *note_items(series.notes),
        ],
    )
    for name, check in series.checks.items():
        if name not in CHECKS:
            raise ResultError(f'"{name}" is not in the table of checks')
        kind = CHECKS[name]
        yield groups.make(kind.label, kind.concept, _check_items(kind, check))
    if series.body_size:
        yield groups.make("Body size", codes.BODY_SIZE, _body_size_items(series.body_size))


def _check_items(kind: CheckKind, check: Check) -> Iterator[Item]:
    values = {
        codes.HEADER: check.header,
        codes.ESTIMATE: check.estimate,
        codes.LOW: check.low,
        codes.HIGH: check.high,
    }
    yield code_item(codes.VERDICT, codes.VERDICTS[check.verdict])
    yield text_item(codes.REASON, check.reason)
    for name, value in values.items():
        if not isinstance(value, str):
            yield number_item(name, value, check.unit or kind.unit)
        else:
            yield code_item(name, kind.values.get(value)) or text_item(name, value)
    yield number_item(codes.CONFIDENCE, check.confidence, None)
    if check.unit != _implied_unit(kind, values.values()):
        yield text_item(codes.UNIT, check.unit) or code_item(codes.UNIT, codes.NONE)
    yield from model_items(check.model)


def _implied_unit(kind: CheckKind, values: Iterable[float | str | None]) -> str | None:
    """The unit that the group's numbers show. Any other needs an item of its own."""
    numbers = (value for value in values if not isinstance(value, str | None))
    return kind.unit if any(map(math.isfinite, numbers)) else None


def read_check(kind: CheckKind, group: Content) -> Check:
    def either(name: Code) -> float | str | None:
        value = group.get(name)
        return group.choice(name, kind.values) if isinstance(value, Code) else value

    header, estimate = either(codes.HEADER), either(codes.ESTIMATE)
    low, high = group.number(codes.LOW), group.number(codes.HIGH)
    unit = group.get(codes.UNIT)
    if unit is None:
        unit = _implied_unit(kind, (header, estimate, low, high))
    return Check(
        verdict=group.choice(codes.VERDICT, codes.VERDICTS),
        header=header,
        estimate=estimate,
        low=low,
        high=high,
        unit=unit if isinstance(unit, str) else None,
        confidence=group.number(codes.CONFIDENCE),
        reason=group.text(codes.REASON),
        model=group.model(),
    )


def _body_size_items(size: BodySize) -> list[Item]:
    mosteller = code_item(codes.METHOD, codes.MOSTELLER, MODIFIER)
    return [
        number_item(codes.BMI, size.bmi_kg_m2, "kg/m2"),
        number_item(codes.BSA, size.bsa_m2, "m2", [mosteller]),
        text_item(codes.WEIGHT_SOURCE, size.weight_source),
        text_item(codes.HEIGHT_SOURCE, size.height_source),
    ]


def read_body_size(group: Content) -> BodySize:
    return BodySize(
        bmi_kg_m2=required(group.number(codes.BMI), codes.BMI),
        bsa_m2=required(group.number(codes.BSA), codes.BSA),
        weight_source=required(group.text(codes.WEIGHT_SOURCE), codes.WEIGHT_SOURCE),
        height_source=required(group.text(codes.HEIGHT_SOURCE), codes.HEIGHT_SOURCE),
    )


def read_series(group: Content) -> SeriesResult:
    number = group.text(codes.SERIES_NUMBER)
    return SeriesResult(
        series_uid=required(group.text(codes.SERIES_UID), codes.SERIES_UID),
        status=group.choice(codes.STATUS, codes.STATUSES),
        reason=group.text(codes.REASON),
        modality=group.text(codes.MODALITY),
        number=None if number is None else int(number),
        description=group.text(codes.DESCRIPTION),
        notes=group.notes(),
    )
