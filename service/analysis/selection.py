"""The one rule set that says which series are analyzed, and which is best for composition."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pydicom import Dataset

from dicom_sr.provenance import is_own
from service.analysis.settings import SelectionRules
from service.imaging import tags
from service.imaging.errors import ImagingError
from service.imaging.files import STUDY_TOO_LARGE, Instance
from service.imaging.grid import axial_grid
from service.imaging.hounsfield import check_pixels
from service.imaging.limits import AXIAL_DEG, MAX_STUDY_FRAMES
from service.imaging.stacks import Stack, build_stack, series_description, series_number

_TWO_PATIENTS = "The study holds more than one patient ID, so its images are not analyzed"
_OWN_RESULT = "A result made by Habitus"
_MONOENERGETIC = re.compile(r"\bVMI\b|\bMONO ?E|\d ?KEV\b")
# Less than this cannot hold T12 to L4.
_SHORT_MM = 150.0


@dataclass(frozen=True, kw_only=True)
class Skipped:
    series_uid: str
    reason: str
    modality: str | None
    number: int | None
    description: str | None
    datasets: tuple[Dataset, ...] = field(repr=False, compare=False)


@dataclass(frozen=True)
class Selection:
    """Every series of a study, once. `eligible` is ordered best first for composition."""

    eligible: list[Stack]
    skipped: list[Skipped]
    notes: tuple[str, ...] = ()


def select(instances: Iterable[Instance], rules: SelectionRules) -> Selection:
    """Sort the instances of one study into stacks to analyze and series to skip."""
    series: defaultdict[str, list[Instance]] = defaultdict(list)
    for instance in sorted(instances, key=lambda each: (each.series_uid, each.sop_uid, each.path)):
        series[instance.series_uid].append(instance)
    refusal = _refusal([each for members in series.values() for each in members])
    eligible: list[Stack] = []
    skipped: list[Skipped] = []
    for members in series.values():
        try:
            if refusal:
                raise ImagingError(refusal)
            eligible.append(_eligible_stack(members, rules))
        except ImagingError as error:
            skipped.append(_skipped(members, str(error)))
    eligible.sort(key=lambda stack: _rank(stack, rules))
    skipped.sort(key=lambda each: (each.number or 0, each.series_uid))
    return Selection(eligible, skipped, (refusal,) if refusal else ())


def is_derived(stack: Stack) -> bool:
    return "DERIVED" in stack.image_type


def _refusal(instances: Sequence[Instance]) -> str | None:
    """Why no series of the study can be analyzed. An empty ID names no second patient."""
    if len({each.patient_id for each in instances if each.patient_id}) > 1:
        return _TWO_PATIENTS
    if sum(each.frame_count for each in instances) > MAX_STUDY_FRAMES:
        return STUDY_TOO_LARGE
    return None


def _skipped(members: Sequence[Instance], reason: str) -> Skipped:
    first = members[0].dataset
    return Skipped(
        series_uid=members[0].series_uid,
        reason=reason,
        modality=tags.text(first, "Modality"),
        number=series_number(first),
        description=series_description(first),
        datasets=tuple(member.dataset for member in members),
    )


def _eligible_stack(members: Sequence[Instance], rules: SelectionRules) -> Stack:
    if is_own(members[0].dataset):
        raise ImagingError(_OWN_RESULT)
    stack = build_stack(members)
    description = (stack.description or "").replace("_", " ")
    if stack.modality not in rules.modalities:
        raise ImagingError(f"{stack.modality} is not among the selected modalities")
    if not re.search(rules.include_description, description, re.IGNORECASE):
        raise ImagingError("The description does not match include_description")
    if rules.exclude_description and re.search(rules.exclude_description, description, re.I):
        raise ImagingError("The description matches exclude_description")
    if len(stack.frames) < rules.min_slices:
        raise ImagingError(f"Fewer than {rules.min_slices} slices")
    if stack.modality == "CT":
        _check_ct(stack, rules)
    return stack


def _check_ct(stack: Stack, rules: SelectionRules) -> None:
    tilt_deg = stack.layout.tilt_deg
    if tilt_deg > AXIAL_DEG:
        plane = (
            "sagittal" if abs(stack.layout.normal[0]) > abs(stack.layout.normal[1]) else "coronal"
        )
        raise ImagingError(f"A {plane} reformat; only axial CT is analyzed")
    if round(tilt_deg, 1) > rules.max_tilt_deg:
        raise ImagingError(
            f"Tilted {tilt_deg:.0f} degrees from axial; the limit is {rules.max_tilt_deg:g}"
        )
    if (stack.thickness_mm or 0) > rules.max_thickness_mm:
        raise ImagingError(
            f"Slices are {stack.thickness_mm:g} mm thick; the limit is {rules.max_thickness_mm:g}"
        )
    if not rules.allow_derived and is_derived(stack):
        raise ImagingError("A derived series, and allow_derived is off")
    axial_grid(stack)
    check_pixels(stack)


def _rank(stack: Stack, rules: SelectionRules) -> tuple[float | str, ...]:
    """Lower is better. What would bias a measurement comes before what only makes it noisier."""
    thickness_mm = max(stack.thickness_mm or 0, stack.step_mm or 0)
    return (
        stack.modality != "CT",
        stack.coverage_mm < _SHORT_MM,
        stack.header.kernel_class == "sharp",
        bool(_MONOENERGETIC.search(" ".join([*stack.image_type, stack.description or ""]).upper())),
        thickness_mm > 7.5,
        # A narrow field of view, as for the spine or heart, cuts off the body wall.
        max(n * mm for n, mm in zip(stack.layout.shape, stack.layout.spacing_mm, strict=True))
        < 280,
        bool(stack.gaps),
        is_derived(stack),
        stack.layout.tilt_deg > 1,
        stack.header.kernel_class != "soft",
        not 1.5 <= round(thickness_mm, 1) <= 5,
        -round(stack.coverage_mm / 50),
        round(abs(thickness_mm - rules.preferred_thickness_mm), 1),
        stack.number or 0,
        stack.series_uid,
    )
