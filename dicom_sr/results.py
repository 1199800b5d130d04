"""What Habitus found in a study. A value that was not measured is None, never 0."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum


class Verdict(StrEnum):
    PLAUSIBLE = "plausible"
    IMPLAUSIBLE = "implausible"
    MISSING = "missing"
    NOT_ASSESSED = "not_assessed"


class Status(StrEnum):
    ANALYZED = "analyzed"
    SKIPPED = "skipped"
    FAILED = "failed"


class Tissue(IntEnum):
    """The SEG's segment numbers."""

    MUSCLE = 1
    SAT = 2
    VAT = 3
    MUSCULAR_FAT = 4


class MuscularFat(StrEnum):
    """Which tissue's area and volume also count the fat inside muscle."""

    APART = "apart"
    MUSCLE = "muscle"
    SAT = "sat"
    VAT = "vat"


@dataclass(frozen=True)
class Model:
    """The model that made a value. The version changes whenever its weights do."""

    name: str
    version: str


@dataclass(frozen=True, kw_only=True)
class Check:
    """One header field against the pixels.

    A number's interval is `low` to `high`. For a class (sex, kernel) the interval is the estimate
    alone, and `confidence` is the probability that the model gives it.
    """

    verdict: Verdict
    header: float | str | None = None
    estimate: float | str | None = None
    low: float | None = None
    high: float | None = None
    unit: str | None = None
    confidence: float | None = None
    reason: str | None = None
    model: Model | None = None


@dataclass(frozen=True, kw_only=True)
class SliceMeasures:
    """Body composition on the slice through the middle of L3. `notes` mark doubtful values."""

    z_mm: float
    muscle_area_cm2: float | None = None
    muscle_density_hu: float | None = None
    sat_area_cm2: float | None = None
    vat_area_cm2: float | None = None
    muscular_fat_area_cm2: float | None = None
    vat_sat_ratio: float | None = None
    smi_cm2_m2: float | None = None
    height_m: float | None = None
    height_source: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class RangeMeasures:
    """Body composition from the slice through T12 to the slice through L4, both included."""

    t12_z_mm: float
    l4_z_mm: float
    muscle_volume_cm3: float | None = None
    muscle_density_hu: float | None = None
    sat_volume_cm3: float | None = None
    vat_volume_cm3: float | None = None
    muscular_fat_volume_cm3: float | None = None
    vat_sat_ratio: float | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Composition:
    """Muscle and fat. `reason` says why `l3` or `t12_l4` is absent."""

    l3: SliceMeasures | None = None
    t12_l4: RangeMeasures | None = None
    reason: str | None = None
    muscular_fat: MuscularFat = MuscularFat.APART
    levels_z_mm: Mapping[str, float] = field(default_factory=dict)
    tissue_model: Model
    level_model: Model


@dataclass(frozen=True, kw_only=True)
class BodySize:
    """BMI and Mosteller's BSA. A source is `header` or `estimate`."""

    bmi_kg_m2: float
    bsa_m2: float
    weight_source: str
    height_source: str


@dataclass(frozen=True, kw_only=True)
class SeriesResult:
    """One series. A skipped or failed one has a `reason`; `notes` say what was left out of it."""

    series_uid: str
    status: Status
    reason: str | None = None
    modality: str | None = None
    number: int | None = None
    description: str | None = None
    notes: tuple[str, ...] = ()
    checks: Mapping[str, Check] = field(default_factory=dict)
    body_size: BodySize | None = None
    composition: Composition | None = None

    @property
    def models(self) -> tuple[Model, ...]:
        """Every model behind a value of this series, once."""
        models = [check.model for check in self.checks.values() if check.model]
        if self.composition:
            models += [self.composition.tissue_model, self.composition.level_model]
        return tuple(dict.fromkeys(models))


@dataclass(frozen=True, kw_only=True)
class StudyResult:
    schema: int = 1
    study_uid: str
    series: tuple[SeriesResult, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def flagged(self) -> bool:
        """Whether any header value is implausible."""
        return any(
            check.verdict is Verdict.IMPLAUSIBLE
            for series in self.series
            for check in series.checks.values()
        )
