"""Gets slices drawn when somebody looks, in a process whose crash cannot stop the listener."""

from functools import lru_cache
from pathlib import Path

from dicom_sr.results import SeriesResult, Status, StudyResult
from service.settings import Settings
from service.web.slices import Slice, render
from service.workers import Workers

_TIMEOUT_SECONDS = 120
_REMEMBERED = 6


def shown_series(result: StudyResult) -> SeriesResult | None:
    """The series that was measured, or else the first CT series that was checked."""
    analyzed = [one for one in result.series if one.status is Status.ANALYZED]
    candidates = (one for one in analyzed if one.modality == "CT")
    return min(candidates, key=lambda one: one.composition is None, default=None)


class Viewer:
    def __init__(self, settings: Settings) -> None:
        self._workers = Workers(
            timeout_seconds=_TIMEOUT_SECONDS, memory_mb=settings.worker_memory_mb
        )
        self._remembered = lru_cache(_REMEMBERED)(self._render)

    def slices(
        self, spool: Path, series: SeriesResult, seg: Path | None, version: object
    ) -> list[Slice]:
        """`version` must change whenever the images or the result do."""
        l3 = series.composition.l3 if series.composition else None
        return self._remembered(spool, series.series_uid, seg, l3.z_mm if l3 else None, version)

    def close(self) -> None:
        self._workers.kill()

    def _render(
        self, spool: Path, series_uid: str, seg: Path | None, l3_mm: float | None, _: object
    ) -> list[Slice]:
        return self._workers.submit(render, spool, series_uid, seg, l3_mm).result()
