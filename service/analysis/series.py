"""One stack: its checks, and where it could be measured."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from dicom_sr import SeriesResult, Status
from models.builtin.survey import Anatomy
from models.builtin.tissue import Segmented
from models.estimates import Estimate
from service.analysis.active import ActiveModels
from service.analysis.body_size import body_size
from service.analysis.body_stats import imported_estimates
from service.analysis.checks import run_checks, too_young
from service.analysis.selection import Skipped, is_derived
from service.imaging.stacks import Stack
from service.imaging.volume import Volume


@dataclass(frozen=True)
class Checked:
    """MR has no volume or anatomy. `outside` says why a CT may not be measured.

    `builtin` holds the built-in estimates, to which the composition's rules are fitted.
    `segmented` holds the slices that the built-in tissue model has already seen.
    """

    result: SeriesResult
    volume: Volume | None = None
    anatomy: Anatomy | None = None
    outside: str | None = None
    builtin: Mapping[str, Estimate] = field(default_factory=dict)
    segmented: Mapping[int, Segmented] = field(default_factory=dict, repr=False)


def unanalyzed(series: Stack | Skipped, status: Status, reason: str | None = None) -> SeriesResult:
    return SeriesResult(
        series_uid=series.series_uid,
        status=status,
        reason=reason,
        modality=series.modality,
        number=series.number,
        description=series.description,
    )


def check_series(stack: Stack, models: ActiveModels) -> Checked:
    """Raises `ImagingError` if the pixels cannot be read."""
    volume = Volume(stack) if stack.modality == "CT" else None
    seen = models.examine(volume) if volume else None
    builtin = seen.estimates if seen else {}
    outside = too_young(stack.header) or (seen.outside if seen else None)
    imported = imported_estimates(stack, volume, models.imported, outside)
    checks = run_checks(stack.modality, stack.header, builtin, is_derived(stack), imported)
    result = replace(
        unanalyzed(stack, Status.ANALYZED),
        notes=stack.notes,
        checks=checks,
        body_size=body_size(checks["weight"], stack.header, checks["height"]),
    )
    if seen is None:
        return Checked(result)
    return Checked(result, volume, seen.survey.anatomy, outside, builtin, seen.survey.segmented)
