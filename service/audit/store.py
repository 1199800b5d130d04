"""The finished studies of an audit, in `audit.sqlite`. Every later release must open this format.

Format 1 has two tables. `about` holds, as JSON by name, what shaped the results. `studies` holds
each study's rows as a JSON list of objects by column name; a column that is absent has no value.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any

from service.audit.rows import Row
from service.errors import HabitusError

FORMAT = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE about (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE studies (
    key TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    state TEXT NOT NULL,
    patient TEXT NOT NULL,
    day TEXT NOT NULL,
    rows TEXT NOT NULL
);
CREATE INDEX studies_in_order ON studies (patient, day, key);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class State(StrEnum):
    DONE = "done"
    FAILED = "failed"
    # The source was at fault, so the next run tries again.
    UNFETCHED = "unfetched"


class Store:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def differences(self, about: Mapping[str, object]) -> dict[str, Any]:
        """What earlier results had instead of these values. Where there are none, these count."""
        begun = self._db.execute("SELECT 1 FROM studies LIMIT 1").fetchone()
        self._db.executemany(
            f"INSERT OR {'IGNORE' if begun else 'REPLACE'} INTO about VALUES (?, ?)",
            [(name, json.dumps(value)) for name, value in about.items()],
        )
        rows = self._db.execute("SELECT name, value FROM about").fetchall()
        stored = {name: json.loads(value) for name, value in rows if name in about}
        return {name: value for name, value in stored.items() if not _agrees(value, about[name])}

    def state_of(self, key: str, version: str) -> State | None:
        query = "SELECT state FROM studies WHERE key = ? AND version = ?"
        found = self._db.execute(query, (key, version)).fetchone()
        return State(found[0]) if found else None

    def has_fetched_any(self) -> bool:
        query = "SELECT 1 FROM studies WHERE state != ? LIMIT 1"
        return bool(self._db.execute(query, (State.UNFETCHED,)).fetchone())

    def save(self, key: str, version: str, state: State, rows: list[Row]) -> None:
        """A study without rows turned out to lie outside the filters."""
        first = rows[0] if rows else {}
        day = first.get("study_date") or first.get("study_month", "")
        self._db.execute(
            "INSERT OR REPLACE INTO studies VALUES (?, ?, ?, ?, ?, ?)",
            (key, version, state, patient_of(first), day, json.dumps(rows)),
        )

    def studies(self) -> Iterator[tuple[str, str, list[Row]]]:
        """Each study's key, version and rows, by patient and then by date."""
        query = "SELECT key, version, rows FROM studies ORDER BY patient, day, key"
        for key, version, rows in self._db.execute(query):
            yield key, version, json.loads(rows)


def patient_of(row: Row) -> str:
    """Empty without an ID. The same ID from two issuers is two patients."""
    if "patient_id" not in row:
        return ""
    return f"{row['patient_id']}\t{row.get('patient_id_issuer', '')}"


def _agrees(stored: object, current: object) -> bool:
    """A setting that only one release knows is no difference."""
    if isinstance(stored, dict) and isinstance(current, dict):
        return all(_agrees(stored[name], current[name]) for name in stored.keys() & current.keys())
    return stored == current


@contextmanager
def open_database(path: Path) -> Iterator[sqlite3.Connection]:
    """For this process alone. Each statement outside a transaction is kept, even after a kill."""
    with closing(sqlite3.connect(path, isolation_level=None, timeout=0)) as db:
        # Exclusive from the start, the log needs no shared memory and works on a network drive.
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        yield db


@contextmanager
def open_store(path: Path) -> Iterator[Store]:
    """Holding the store keeps every other audit out of its folder."""
    with open_database(path) as db:
        [version] = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise HabitusError(f"{path} has format {version}, which needs a newer Habitus")
        if version == 0:
            db.executescript(_SCHEMA)
        yield Store(db)
