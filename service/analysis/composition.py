"""Body composition at L3 and from T12 to L4, with every doubt marked or withheld."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dicom_sr import Check, Composition, MuscularFat, RangeMeasures, SliceMeasures, Verdict
from models.builtin.labelling import NOISY_HU, Labelled, label_slices
from models.composition import Amounts, areas, volumes
from models.regions import Labels, TissueLabel
from service.analysis import cut_offs
from service.analysis.active import ActiveModels
from service.analysis.body_size import usable_height_m
from service.analysis.checks import model_of
from service.analysis.landmarks import Landmarks
from service.analysis.series import Checked
from service.analysis.settings import AnalysisSettings
from service.analysis.trust import Trust, judge
from service.imaging.volume import Volume

_MOST_MISSING = 0.1
_ARMS = "The arms lie beside the trunk, and the imported model may count them"
_SMOOTHED = "The scan is noisy, so it was smoothed before the HU ranges were applied"


@dataclass(frozen=True)
class Measured:
    """`labels` holds the SEG's slices by index."""

    composition: Composition
    labels: Mapping[int, Labels]


@dataclass(frozen=True)
class _Rules:
    """What holds for every measure of a series. The model has no class for `unlabelled` tissues."""

    counting: MuscularFat
    unlabelled: frozenset[TissueLabel]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Reported:
    """Rounded amounts, None where they are withheld."""

    muscle: float | None
    sat: float | None
    vat: float | None
    muscular_fat: float | None
    density_hu: float | None
    ratio: float | None


def _reported(amounts: Amounts, trust: Trust, rules: _Rules) -> _Reported:
    withheld, counting = trust.withheld | rules.unlabelled, rules.counting
    if counting is not MuscularFat.APART:
        host = TissueLabel[counting.name]
        amounts = amounts.with_muscular_fat_in(host)
        withheld |= {host} if TissueLabel.MUSCULAR_FAT in withheld else set()
    muscle, sat, vat, fat = (None if one in withheld else amounts[one] for one in TissueLabel)
    density_hu = None if muscle is None else amounts.density_hu(TissueLabel.MUSCLE)
    sizes = (
        None if value is None else round(value, 1) for value in (muscle, sat, vat, fat, density_hu)
    )
    return _Reported(*sizes, round(vat / sat, 3) if sat and vat is not None else None)  # type: ignore[call-arg]


def _at_l3(one: Labelled, volume: Volume, rules: _Rules, height: Check) -> SliceMeasures:
    trust = judge([one])
    found = _reported(one.areas, trust, rules)
    usable = usable_height_m(volume.stack.header, height) if found.muscle else None
    height_m, height_source = usable or (None, None)
    return SliceMeasures(
        z_mm=round(float(volume.z_mm[one.index]), 2),
        muscle_area_cm2=found.muscle,
        muscle_density_hu=found.density_hu,
        sat_area_cm2=found.sat,
        vat_area_cm2=found.vat,
        muscular_fat_area_cm2=found.muscular_fat,
        vat_sat_ratio=found.ratio,
        smi_cm2_m2=round(found.muscle / height_m**2, 1) if height_m and found.muscle else None,
        height_m=height_m,
        height_source=height_source,
        notes=(*rules.notes, *trust.notes),
    )


def _missing_share(volume: Volume, span: range) -> float:
    low_mm, high_mm = volume.z_mm[[span[0], span[-1]]]
    gaps_mm = [b - a for a, b in volume.gaps if a >= low_mm and b <= high_mm]
    step_mm = volume.stack.step_mm or 0
    return float(sum(gap - step_mm for gap in gaps_mm) / (high_mm - low_mm))


def _over_range(slices: Sequence[Labelled], volume: Volume, rules: _Rules) -> RangeMeasures:
    z_mm = volume.z_mm[[one.index for one in slices]]
    trust = judge(slices)
    found = _reported(volumes([one.areas for one in slices], z_mm), trust, rules)
    return RangeMeasures(
        t12_z_mm=round(float(z_mm[-1]), 2),
        l4_z_mm=round(float(z_mm[0]), 2),
        muscle_volume_cm3=found.muscle,
        muscle_density_hu=found.density_hu,
        sat_volume_cm3=found.sat,
        vat_volume_cm3=found.vat,
        muscular_fat_volume_cm3=found.muscular_fat,
        vat_sat_ratio=found.ratio,
        notes=(*rules.notes, *trust.notes),
    )


def _with_cut_offs(l3: SliceMeasures, name: cut_offs.CutOffs, checked: Checked) -> SliceMeasures:
    sex = checked.result.checks["sex"]
    usable = None if sex.verdict is Verdict.IMPLAUSIBLE else str(sex.header)
    unenhanced = checked.builtin["contrast"].value == "absent"
    return replace(l3, notes=(*l3.notes, *cut_offs.compare(l3, name, usable, unenhanced)))


def _label(
    volume: Volume,
    landmarks: Landmarks,
    models: ActiveModels,
    checked: Checked,
    settings: AnalysisSettings,
) -> tuple[dict[int, Labelled], _Rules]:
    """An imported model gives the labels. The built-in one still finds what can spoil them."""
    noise_hu = float(checked.builtin["noise"].value or 0)
    wanted = range(len(volume.z_mm)) if settings.all_slices else landmarks.span
    counting, exact = settings.muscular_fat, landmarks.indices.values()
    labelled = label_slices(volume, models.tissue, wanted, noise_hu, exact, checked.segmented)
    slices = {one.index: one for one in labelled}
    model = models.imported.tissue() if wanted else None
    if model is None:
        return slices, _Rules(counting, frozenset(), (_SMOOTHED,) if noise_hu > NOISY_HU else ())
    notes = [_ARMS] if any(one.hazards.arms for one in slices.values()) else []
    if model.unlabelled:
        notes.append("The imported model does not label every tissue")
    for index, labels in zip(wanted, model.segment(volume, wanted), strict=True):
        amounts = areas(labels, volume.slice(index), volume.spacing_mm)
        slices[index] = Labelled(index, labels, amounts, replace(slices[index].hazards, arms=False))
    return slices, _Rules(counting, model.unlabelled, tuple(notes))


def measure(
    volume: Volume,
    landmarks: Landmarks,
    checked: Checked,
    models: ActiveModels,
    settings: AnalysisSettings,
) -> Measured:
    slices, rules = _label(volume, landmarks, models, checked, settings)
    rules = replace(rules, notes=(*landmarks.notes, *rules.notes))
    reasons = list(landmarks.absent.values())

    l3 = t12_l4 = None
    if "L3" in landmarks.indices:
        l3 = _at_l3(slices[landmarks.indices["L3"]], volume, rules, checked.result.checks["height"])
        if settings.cut_offs:
            l3 = _with_cut_offs(l3, settings.cut_offs, checked)
    if {"T12", "L4"} <= landmarks.indices.keys():
        missing = _missing_share(volume, landmarks.span)
        if missing > _MOST_MISSING:
            reasons.append("Too many slices are missing between T12 and L4")
        else:
            gaps = ["Missing slices were filled in from their neighbours"] if missing else []
            within = [slices[index] for index in landmarks.span]
            t12_l4 = _over_range(within, volume, replace(rules, notes=(*rules.notes, *gaps)))
    composition = Composition(
        l3=l3,
        t12_l4=t12_l4,
        reason=". ".join(dict.fromkeys(reasons)) or None,
        muscular_fat=settings.muscular_fat,
        levels_z_mm={name: round(z_mm, 1) for name, z_mm in landmarks.z_mm.items()},
        tissue_model=model_of(models.measured_by["tissue"]),
        level_model=model_of(models.measured_by["levels"]),
    )
    return Measured(composition, {index: one.labels for index, one in slices.items()})
