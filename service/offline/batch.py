"""Analyze each study among some files in a worker process."""

from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed, wait
from dataclasses import dataclass
from pathlib import Path

from rich.progress import Progress

from dicom_sr.results import StudyResult
from service.analysis import in_worker
from service.errors import HabitusError
from service.logs import describe
from service.settings import Settings
from service.workers import WorkerError, Workers


@dataclass(frozen=True)
class Outcome:
    """A study's output folder with its result, or a file or folder with what is wrong with it."""

    path: Path
    result: StudyResult | None = None
    fault: str | None = None


def analyze_files(
    paths: Sequence[Path], out: Path, settings: Settings, progress: Progress
) -> Iterator[Outcome]:
    """The damaged files, then each study as it finishes."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HabitusError(f"Cannot create {out}: {describe(error)}") from None
    with Workers(
        settings.workers,
        timeout_seconds=settings.worker_timeout_seconds,
        memory_mb=settings.worker_memory_mb,
        warm_up=in_worker.warm_up,
    ) as workers:
        # One worker loads the models while this process imports pydicom and reads the headers.
        ready = workers.submit(int)
        from service.imaging.files import find_files
        from service.offline.sorting import sort_into_studies

        files = list(find_files(paths))
        studies, damaged = sort_into_studies(progress.track(files, description="Reading"))
        yield from (Outcome(one.path, fault=one.reason) for one in damaged)
        if not studies:
            raise HabitusError("No DICOM study was found")
        task = progress.add_task("Analyzing", total=len(studies))
        # If that worker failed, the first study starts another, and reports any lasting fault.
        wait([ready])
        folders = {
            workers.submit(in_worker.analyze, some, out / uid, settings.analysis, None): out / uid
            for uid, some in studies.items()
        }
        for future in as_completed(folders):
            progress.advance(task)
            try:
                yield Outcome(folders[future], result=future.result().result)
            except WorkerError as error:
                yield Outcome(folders[future], fault=str(error))
