"""Opening, migrating and transacting."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy import URL, Connection, Engine, create_engine, event, insert, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from service.errors import HabitusError
from service.node.folder import DataFolder
from service.node.ledger.schema import owner

MIGRATIONS = Path(__file__).with_name("migrations")


class LedgerError(HabitusError):
    """The database cannot be reached, read or written."""


class Ledger:
    """Hands out connections for the functions in `studies`, `outbox` and `reports`."""

    def __init__(self, folder: DataFolder, url: SecretStr | None = None) -> None:
        self._folder = folder
        self._engine = _sqlite(folder.ledger) if url is None else _postgres(url)
        # SQLite makes a second writer sleep and look again. Threads queue here instead.
        self._writing = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            # Later lines of a driver's message can quote a row.
            cause = str(error.orig).partition("\n")[0]
            raise LedgerError(f"The ledger failed: {cause}") from None

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, on disk when the block ends."""
        with self._writing, self.read() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def upgrade(self) -> None:
        """Bring the schema up to date, and refuse the ledger of another data folder."""
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        folder_id = self._folder.id_file.read_text().strip()
        with self.write() as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError:
                raise LedgerError("The ledger was written by a newer Habitus") from None
            known = connection.scalar(select(owner.c.folder_id))
            if known is None:
                connection.execute(insert(owner).values(folder_id=folder_id))
            elif known != folder_id:
                raise LedgerError(
                    f"The ledger belongs to the data folder whose {self._folder.id_file.name} "
                    f"file holds {known}, not to {self._folder.root}"
                )

    def close(self) -> None:
        self._engine.dispose()


def _sqlite(path: Path) -> Engine:
    # SQLite gives its journal files the permissions of this one.
    if not path.exists():
        path.touch(0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        hide_parameters=True,
        connect_args={"timeout": 60, "isolation_level": None},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres(secret: SecretStr) -> Engine:
    try:
        url = make_url(secret.get_secret_value())
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise LedgerError("database_url must look like postgresql://USER:PASSWORD@HOST/DATABASE")
    try:
        return create_engine(
            url.set(drivername="postgresql+psycopg"),
            hide_parameters=True,
            pool_pre_ping=True,
            connect_args={"connect_timeout": 10},
        )
    except ImportError:
        raise LedgerError('For PostgreSQL, in the clone: pip install ".[postgres]"') from None
