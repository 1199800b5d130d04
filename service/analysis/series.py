"""One stack: its checks, and where it could be measured."""

from dataclasses import dataclass, replace

from dicom_sr import SeriesResult, Status
from models.builtin.bundle import BuiltinModels
from models.builtin.survey import Anatomy
from service.analysis.checks import body_size, run_checks, too_young
from service.analysis.selection import Skipped
from service.imaging.frames import image_type
from service.imaging.stacks import Stack
from service.imaging.volume import Volume


@dataclass(frozen=True)
class Checked:
    """MR has no volume or anatomy. `outside` says why a CT may not be measured."""

    result: SeriesResult
    volume: Volume | None = None
    anatomy: Anatomy | None = None
    outside: str | None = None


def unanalyzed(series: Stack | Skipped, status: Status, reason: str | None = None) -> SeriesResult:
    return SeriesResult(
        series_uid=series.series_uid,
        status=status,
        reason=reason,
        modality=series.modality,
        number=series.number,
        description=series.description,
    )


def check_series(stack: Stack, models: BuiltinModels) -> Checked:
    """Raises `ImagingError` if the pixels cannot be read."""
    volume = Volume(stack) if stack.modality == "CT" else None
    seen = models.examine(volume) if volume else None
    derived = "DERIVED" in image_type(stack.frames[0].attributes)
    checks = run_checks(stack.modality, stack.header, seen.estimates if seen else {}, derived)
    result = replace(
        unanalyzed(stack, Status.ANALYZED),
        notes=stack.notes,
        checks=checks,
        body_size=body_size(checks["weight"], stack.header),
    )
    if seen is None:
        return Checked(result)
    return Checked(result, volume, seen.survey.anatomy, too_young(stack.header) or seen.outside)
