"""Sort files into studies and analyze each one in a worker process."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from pathlib import Path

from rich.progress import Progress

from dicom_sr.provenance import is_own
from dicom_sr.results import StudyResult
from service.errors import HabitusError
from service.imaging.files import Problem, UnreadableError, find_files, read_instance
from service.logs import describe
from service.node import analysis
from service.settings import Settings
from service.workers import WorkerError, Workers


@dataclass(frozen=True)
class Outcome:
    """A study's output folder with its result, or a file or folder with what is wrong with it."""

    path: Path
    result: StudyResult | None = None
    fault: str | None = None


def _sort_into_studies(files: Iterable[Path]) -> tuple[dict[str, list[Path]], list[Outcome]]:
    """A damaged file joins the study whose folder it shares, so that the result mentions it."""
    studies: defaultdict[str, list[Path]] = defaultdict(list)
    in_folder: defaultdict[Path, set[str]] = defaultdict(set)
    damaged = []
    for path in files:
        try:
            instance = read_instance(path)
        except UnreadableError as error:
            if error.problem is Problem.DAMAGED:
                damaged.append(Outcome(path, fault=str(error)))
            continue
        if not is_own(instance.dataset):
            studies[instance.study_uid].append(path)
            in_folder[path.parent].add(instance.study_uid)
    for one in damaged:
        if len(neighbours := in_folder[one.path.parent]) == 1:
            studies[min(neighbours)].append(one.path)
    return studies, damaged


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
        warm_up=analysis.warm_up,
    ) as workers:
        # One worker loads the models while the headers are read.
        ready = workers.submit(int)
        files = list(find_files(paths))
        studies, damaged = _sort_into_studies(progress.track(files, description="Reading"))
        yield from damaged
        if not studies:
            raise HabitusError("No DICOM study was found")
        task = progress.add_task("Analyzing", total=len(studies))
        ready.result()
        folders = {
            workers.submit(analysis.analyze, some, out / uid, settings.analysis, None): out / uid
            for uid, some in studies.items()
        }
        for future in as_completed(folders):
            progress.advance(task)
            try:
                yield Outcome(folders[future], result=future.result().result)
            except WorkerError as error:
                yield Outcome(folders[future], fault=str(error))
