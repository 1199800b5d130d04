"""A study's result: checks on every eligible series, and composition on the best CT."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dicom_sr import SeriesResult, Status, StudyResult
from models.builtin.survey import Anatomy
from service.analysis.active import ActiveModels
from service.analysis.composition import Measured, measure
from service.analysis.landmarks import Landmarks, find_landmarks
from service.analysis.selection import Selection
from service.analysis.series import check_series, unanalyzed
from service.analysis.settings import AnalysisSettings
from service.imaging.errors import ImagingError
from service.imaging.volume import Volume


@dataclass(frozen=True)
class Best:
    """The series that carries the composition."""

    volume: Volume
    anatomy: Anatomy
    landmarks: Landmarks
    measured: Measured


@dataclass(frozen=True)
class Findings:
    result: StudyResult
    best: Best | None


def _merit(landmarks: Landmarks) -> tuple[bool, bool]:
    return "L3" in landmarks.indices, bool(landmarks.span)


def find(
    study_uid: str,
    selection: Selection,
    notes: Sequence[str],
    models: ActiveModels,
    settings: AnalysisSettings,
) -> Findings:
    """The stacks come best first, so a later one is measured only if it shows more."""
    series: dict[str, SeriesResult] = {}
    best: Best | None = None
    for stack in selection.eligible:
        try:
            checked = check_series(stack, models)
            volume, anatomy = checked.volume, checked.anatomy
            if volume and anatomy and not (best and "L3" in best.landmarks.indices):
                if checked.outside:
                    landmarks = Landmarks.refused(checked.outside)
                else:
                    landmarks = find_landmarks(volume, anatomy, models)
                if best is None or _merit(landmarks) > _merit(best.landmarks):
                    measured = measure(volume, landmarks, checked, models, settings)
                    best = Best(volume, anatomy, landmarks, measured)
            series[stack.series_uid] = checked.result
        except ImagingError as error:
            series[stack.series_uid] = unanalyzed(stack, Status.SKIPPED, str(error))
    if best:
        uid = best.volume.stack.series_uid
        series[uid] = replace(series[uid], composition=best.measured.composition)
    skipped = [unanalyzed(one, Status.SKIPPED, one.reason) for one in selection.skipped]
    result = StudyResult(
        study_uid=study_uid, series=(*series.values(), *skipped), notes=(*selection.notes, *notes)
    )
    return Findings(result, best)
