"""The layout of the data folder, and the lock that gives it to one node."""

import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from service.errors import HabitusError
from service.node import files


@dataclass(frozen=True)
class DataFolder:
    root: Path

    @property
    def spool(self) -> Path:
        """One folder of images for each study, named by its key."""
        return self.root / "spool"

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def unfinished(self) -> Path:
        """What is being received, written or deleted. It is emptied at every start."""
        return self.root / "unfinished"

    @property
    def ledger(self) -> Path:
        return self.root / "ledger.sqlite"

    @property
    def id_file(self) -> Path:
        """Ties the folder to its ledger, which may be in a database elsewhere."""
        return self.root / "folder-id"

    @property
    def token_file(self) -> Path:
        return self.root / "dashboard-token"

    def scratch_path(self) -> Path:
        return self.unfinished / uuid.uuid4().hex

    def free_mb(self) -> int:
        return shutil.disk_usage(self.root).free // 2**20

    def in_use(self) -> bool:
        """Whether a node is running here."""
        try:
            with self._lock("node.running", fcntl.LOCK_SH | fcntl.LOCK_NB):
                return False
        except BlockingIOError:
            return True

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Take the folder for one node. The kernel drops the locks however the process ends."""
        files.make_folder(self.root)
        try:
            # `in_use` looks at a second lock, so that looking never turns a starting node away.
            with (
                self._lock("node.lock", fcntl.LOCK_EX | fcntl.LOCK_NB),
                self._lock("node.running", fcntl.LOCK_EX),
            ):
                self._prepare()
                yield
        except BlockingIOError:
            raise HabitusError(f"Another node is already using {self.root}") from None

    def _prepare(self) -> None:
        if self.id_file.exists():
            shutil.rmtree(self.unfinished, ignore_errors=True)
        elif self.unfinished.exists():
            raise HabitusError(f"{self.root} holds other data and has no {self.id_file.name} file")
        else:
            files.write(self.id_file, uuid.uuid4().hex.encode())
        for folder in (self.spool, self.results, self.unfinished):
            files.make_folder(folder)
            folder.chmod(0o700)

    @contextmanager
    def _lock(self, name: str, operation: int) -> Iterator[None]:
        descriptor = os.open(self.root / name, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, operation)
            yield
        finally:
            os.close(descriptor)
