"""Delivery to a folder."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from service.logs import describe
from service.node import files
from service.node.delivery.transport import Parcel, Send, UnreachableError
from service.node.peers import FolderDestination


class FolderTransport:
    def __init__(self, destination: FolderDestination) -> None:
        self._root = destination.path
        self._mode = 0o750 if destination.group_readable else 0o700

    @contextmanager
    def connect(self) -> Iterator[Send]:
        self.echo()
        yield self._copy

    def echo(self) -> None:
        try:
            files.make_folder(self._root, self._mode)
            tempfile.TemporaryFile(dir=self._root).close()
        except OSError as error:
            raise UnreachableError(f"Cannot write to {self._root}: {describe(error)}") from None

    def _copy(self, parcel: Parcel) -> None:
        folder = self._root / parcel.study_key / parcel.path.parent.name
        files.make_folder(folder, self._mode)
        files.write(folder / parcel.path.name, parcel.path.read_bytes(), self._mode & 0o666)
