"""A folder of studies as training examples. What was read or prepared once is kept in a cache."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from models.training.body_stats.cohort import Example
from service.analysis.settings import SelectionRules
from service.audit.sources.tree import Chunk, join, read_chunks, unreadable_part, walk
from service.audit.studies import Study
from service.errors import HabitusError
from service.node import files
from service.training.prepare import builtin_versions, digest, prepare
from service.workers import WorkerError

_T = TypeVar("_T")
_R = TypeVar("_R")

_PARTS = TypeAdapter(list[Study])
_PREPARED: TypeAdapter[Example | str] = TypeAdapter(Example | str)
_BATCH = 500


def _recalled(path: Path, adapter: TypeAdapter[_T]) -> _T | None:
    try:
        return adapter.validate_python(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


@dataclass(frozen=True)
class Archive:
    """`count` tasks are given to `workers` at once. A task that fails is tried again next time."""

    source: Path
    cache: Path
    rules: SelectionRules
    spacing_mm: float
    workers: Executor
    count: int
    report: Callable[[str], None]

    def _each(self, task: Callable[[_T], _R], items: Iterable[_T], what: str) -> Iterator[_R]:
        threads, pending, done = ThreadPoolExecutor(self.count), iter(items), 0
        try:
            while batch := list(islice(pending, _BATCH)):
                yield from threads.map(task, batch)
                done += len(batch)
                self.report(f"{what}: {done}")
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _parts(self, chunk: Chunk) -> list[Study]:
        path = self.cache / "headers" / f"{digest(chunk.fingerprint, version('habitus'))}.json"
        if (parts := _recalled(path, _PARTS)) is None:
            try:
                [parts] = self.workers.submit(read_chunks, [chunk]).result()
            except WorkerError as error:
                return [unreadable_part(chunk, str(error))]
            # Unlike pydantic, json takes file names that are not UTF-8.
            files.write(path, json.dumps([asdict(part) for part in parts]).encode())
        return parts

    def _prepared(self, study: Study, makers: object) -> Example | str:
        if study.fault:
            return "A folder holds damaged files"
        path = self.cache / "studies" / f"{digest(study.version, makers)}.json"
        found, volume = _recalled(path, _PREPARED), path.with_suffix(".npy")
        if found is None or (isinstance(found, Example) and not volume.exists()):
            paths = [one for series in study.series for one in series.paths]
            task = self.workers.submit(prepare, paths, self.rules, self.spacing_mm, volume)
            try:
                found = task.result()
            except WorkerError as error:
                return f"Failed: {error}"
            files.write(path, _PREPARED.dump_json(found))
        return replace(found, volume=volume) if isinstance(found, Example) else found

    def examples(self) -> list[Example]:
        for name in ("headers", "studies"):
            files.make_folder(self.cache / name)
        studies: defaultdict[str, list[Study]] = defaultdict(list)
        for parts in self._each(
            self._parts, walk(self.source, self.cache), "Batches of files read"
        ):
            for part in parts:
                studies[part.key].append(part)
        if not studies:
            raise HabitusError(f"No DICOM study was found in {self.source}")
        models = self.workers.submit(builtin_versions).result()
        makers = (version("habitus"), models, self.rules.model_dump_json(), self.spacing_mm)
        found = list(
            self._each(
                lambda parts: self._prepared(join(parts), makers),
                studies.values(),
                f"Prepared, of {len(studies)} studies",
            )
        )
        for reason, count in Counter(one for one in found if isinstance(one, str)).most_common():
            self.report(f"Left out {count}: {reason}")
        return sorted((one for one in found if isinstance(one, Example)), key=lambda one: one.case)
