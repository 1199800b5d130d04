"""A folder tree of any size and layout. Files are grouped into studies by their headers."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from service.audit.studies import STUDY_FACTS, Series, Study, header_facts
from service.imaging.files import Instance, read_instances

CHUNK_FILES = 500
# A fact that no header has: where the files lie, below the source.
FOLDER = "Folder"


@dataclass(frozen=True)
class Chunk:
    """Some files of one folder. Each has a stamp, which changes when the file does."""

    folder: str
    stamps: dict[str, str]

    @property
    def fingerprint(self) -> str:
        return _digest(sorted(self.stamps.values()))


def walk(root: Path, skip: Path) -> Iterator[Chunk]:
    """Links are followed, but not in circles. What cannot be listed is passed on as a file."""
    return _walk(str(root), root, frozenset({os.path.realpath(skip)}))


def _walk(folder: str, root: Path, above: frozenset[str]) -> Iterator[Chunk]:
    if (real := os.path.realpath(folder)) in above:
        return
    name = os.path.relpath(folder, root)
    stamps: dict[str, str] = {}
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if os.path.isdir(entry):  # noqa: PTH112
                    yield from _walk(entry.path, root, above | {real})
                    continue
                stamps[entry.path] = _stamp(entry.path)
                if len(stamps) == CHUNK_FILES:
                    yield Chunk(name, stamps)
                    stamps = {}
    except OSError:
        stamps[folder] = _stamp(folder)
    if stamps:
        yield Chunk(name, stamps)


def _stamp(path: str) -> str:
    try:
        stat = os.stat(path)  # noqa: PTH116
    except OSError:
        return path
    return f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_mode}"


def read_chunks(chunks: Sequence[Chunk]) -> list[list[Study]]:
    """The parts of studies in each chunk. This reads every header, so it runs in a worker."""
    return [list(_parts(chunk)) for chunk in chunks]


def _parts(chunk: Chunk) -> Iterator[Study]:
    instances, unreadable = read_instances(map(Path, sorted(chunk.stamps)))
    studies: defaultdict[str, defaultdict[str, list[Instance]]]
    studies = defaultdict(lambda: defaultdict(list))
    for instance in instances:
        studies[instance.study_uid][instance.series_uid].append(instance)
    for uid, grouped in studies.items():
        series = tuple(
            Series(
                header_facts(members[0].dataset) | {FOLDER: _printable(chunk.folder)},
                tuple(str(member.path) for member in members),
            )
            for members in grouped.values()
        )
        paths = [path for one in series for path in one.paths]
        yield Study(uid, {}, _sum_of(_digest([chunk.stamps[path]]) for path in paths), None, series)
    if damaged := Counter(one.reason for one in unreadable if not one.stray):
        reasons = (f"{count} file(s): {reason}" for reason, count in sorted(damaged.items()))
        yield unreadable_part(chunk, ". ".join(reasons))


def unreadable_part(chunk: Chunk, reason: str) -> Study:
    folder = _printable(chunk.folder)
    return Study(f"folder {folder}", {FOLDER: folder}, chunk.fingerprint, fault=reason)


def join(parts: Sequence[Study]) -> Study:
    """One study from its parts, whichever way the chunks fell."""
    version = _sum_of(part.version for part in parts)
    if parts[0].fault:
        faults = ". ".join(sorted(str(part.fault) for part in parts))
        return Study(parts[0].key, parts[0].facts, version, fault=faults)
    grouped: defaultdict[str, list[Series]] = defaultdict(list)
    for piece in sorted(chain(*(part.series for part in parts)), key=lambda one: one.paths):
        grouped[piece.facts["SeriesInstanceUID"]].append(piece)
    series = tuple(
        Series(pieces[0].facts, tuple(chain(*(piece.paths for piece in pieces))))
        for _, pieces in sorted(grouped.items())
    )
    facts = {
        keyword: one.facts[keyword]
        for one in reversed(series)
        for keyword in STUDY_FACTS
        if keyword in one.facts
    }
    return Study(parts[0].key, facts, version, sum(len(one.paths) for one in series), series)


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(texts))).hexdigest()[:32]


def _sum_of(digests: Iterable[str]) -> str:
    """A digest that does not depend on order or grouping."""
    return f"{sum(int(digest, 16) for digest in digests) % 2**128:032x}"


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")
