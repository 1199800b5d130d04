"""The studies that this run covers, kept on disk because there may be millions."""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from itertools import groupby
from json import dumps, loads
from pathlib import Path

from pydantic import TypeAdapter

from service.audit.pseudonyms import Pseudonyms
from service.audit.store import open_database
from service.audit.studies import Study

# Only the headers that were read outlast a run. The next one need not read them again.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS chunks (fingerprint TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS parts (key TEXT, chunk TEXT, study BLOB);
CREATE INDEX IF NOT EXISTS parts_by_key ON parts (key);
DROP TABLE IF EXISTS present;
DROP TABLE IF EXISTS listed;
CREATE TABLE present (chunk TEXT PRIMARY KEY);
CREATE TABLE listed (rank TEXT PRIMARY KEY, stored_as TEXT UNIQUE, version TEXT, study BLOB);
"""
_PAGE = 100
_STUDY = TypeAdapter(Study)
_RELEASE = version("habitus")


class Listing:
    """Studies come in the seed's order, so that any first few are a fair sample."""

    def __init__(self, db: sqlite3.Connection, seed: int, pseudonyms: Pseudonyms) -> None:
        self._db, self._seed, self._pseudonyms = db, seed, pseudonyms
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Study]:
        query, rank = "SELECT rank, study FROM listed WHERE rank > ? ORDER BY rank LIMIT ?", ""
        while page := self._db.execute(query, (rank, _PAGE)).fetchall():
            rank = page[-1][0]
            yield from (_unpack(packed) for _, packed in page)

    def stored_as(self, study: Study) -> str:
        return self._pseudonyms.of("study", study.key)

    def add(self, study: Study) -> None:
        values = (self._rank(study), self.stored_as(study), study.version, _pack(study))
        query = "INSERT OR IGNORE INTO listed VALUES (?, ?, ?, ?)"
        self._count += self._db.execute(query, values).rowcount

    def remove(self, study: Study) -> None:
        query = "DELETE FROM listed WHERE rank = ?"
        self._count -= self._db.execute(query, (self._rank(study),)).rowcount

    def remove_after(self, study: Study) -> None:
        query = "DELETE FROM listed WHERE rank > ?"
        self._count -= self._db.execute(query, (self._rank(study),)).rowcount

    def holds(self, stored_as: str, version: str) -> bool:
        query = "SELECT 1 FROM listed WHERE stored_as = ? AND version = ?"
        return bool(self._db.execute(query, (stored_as, version)).fetchone())

    def meet_chunk(self, fingerprint: str) -> bool:
        """Note that a chunk is in the tree. Returns whether its parts are known already."""
        chunk = (fingerprint + _RELEASE,)
        self._db.execute("INSERT OR IGNORE INTO present VALUES (?)", chunk)
        return bool(
            self._db.execute("SELECT 1 FROM chunks WHERE fingerprint = ?", chunk).fetchone()
        )

    def add_parts(self, chunks: Iterable[tuple[str, Sequence[Study]]]) -> None:
        with self._db:
            self._db.execute("BEGIN")
            for fingerprint, parts in chunks:
                chunk = fingerprint + _RELEASE
                self._db.execute("INSERT INTO chunks VALUES (?)", (chunk,))
                values = [(part.key, chunk, _pack(part)) for part in parts]
                self._db.executemany("INSERT INTO parts VALUES (?, ?, ?)", values)

    def parts(self) -> Iterator[list[Study]]:
        """The parts of each study, from the chunks that this run has met."""
        query = """
            SELECT key, study FROM parts
            WHERE EXISTS (SELECT 1 FROM present WHERE present.chunk = parts.chunk) ORDER BY key
        """
        # One transaction, since a commit for each study could not be checkpointed while this reads.
        with self._db:
            self._db.execute("BEGIN")
            for _, parts in groupby(self._db.execute(query), lambda found: found[0]):
                yield [_unpack(packed) for _, packed in parts]

    def _rank(self, study: Study) -> str:
        return hashlib.sha256(f"{self._seed}:{study.key}".encode()).hexdigest()[:32]


def _pack(study: Study) -> bytes:
    # Python's JSON, unlike pydantic's, keeps a file name that is not valid UTF-8.
    return zlib.compress(dumps(_STUDY.dump_python(study)).encode(), 1)


def _unpack(packed: bytes) -> Study:
    return _STUDY.validate_python(loads(zlib.decompress(packed)))


@contextmanager
def open_listing(path: Path, seed: int, pseudonyms: Pseudonyms) -> Iterator[Listing]:
    with open_database(path) as db:
        db.executescript(_SCHEMA)
        yield Listing(db, seed, pseudonyms)
