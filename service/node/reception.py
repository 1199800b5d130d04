"""What happens to the objects of one association."""

import mmap
import os
import struct
import time
from collections import Counter
from contextlib import suppress
from io import BufferedRandom
from pathlib import Path
from typing import BinaryIO, cast

from service.imaging.elements import HeaderParser
from service.logs import describe, log
from service.node import meters
from service.node.contexts import KEPT_CLASSES
from service.node.entity import IMPLEMENTATION_UID, IMPLEMENTATION_VERSION
from service.node.folder import DataFolder
from service.node.header import read_header
from service.node.intake import Intake
from service.node.wire import Answer, StoreRequest, pad
from service.settings import Settings

OUT_OF_RESOURCES = 0xA700
TOO_LARGE = 0xA701
CANNOT_UNDERSTAND = 0xC000


class Reception:
    """Writes each CT or MR object to disk as it arrives, and drops any other."""

    def __init__(self, settings: Settings, folder: DataFolder, intake: Intake) -> None:
        self.sender = ""
        self.counts: Counter[str] = Counter()
        self._settings, self._folder, self._intake = settings, folder, intake
        self._held: dict[str, float] = {}
        self._parser = HeaderParser()
        self._answer = Answer()
        self._request: StoreRequest | None = None
        self._path = Path()
        self._file: BufferedRandom | None = None
        self._data_start = self._size = 0

    def begin(self, request: StoreRequest) -> "Reception":
        self._request, self._answer, self._size = request, Answer(), 0
        if request.sop_class not in KEPT_CLASSES:
            self._count("ignored")
            return self
        try:
            self._check_space()
            self._path = self._folder.scratch_path()
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            self._file = os.fdopen(descriptor, "w+b")
            self._data_start = self._file.write(_file_meta(request, self.sender))
        except OSError as error:
            self._refuse(OUT_OF_RESOURCES, describe(error))
        return self

    def write(self, fragment: memoryview) -> None:
        if self._file is None:
            return
        before, self._size = self._size, self._size + len(fragment)
        if self._size > self._settings.max_object_mb * 2**20:
            self._refuse(TOO_LARGE, f"Larger than the limit of {self._settings.max_object_mb} MB")
            return
        try:
            if before >> 24 != self._size >> 24:
                self._check_space()
            self._file.write(fragment)
        except OSError as error:
            self._refuse(OUT_OF_RESOURCES, describe(error))

    def finish(self) -> Answer:
        if self._file is not None:
            try:
                self._keep(self._file)
            except Exception as error:
                self._refuse(OUT_OF_RESOURCES, describe(error))
        self.release_stale()
        return self._answer

    def release_stale(self) -> None:
        """A sender may keep one association open for days, so it lets go of what it has left."""
        cutoff = time.monotonic() - self._settings.idle_seconds
        for key in [key for key, last_image in self._held.items() if last_image < cutoff]:
            del self._held[key]
            self._intake.release(key, self)

    def close(self) -> None:
        self._discard()
        for key in self._held:
            self._intake.release(key, self)

    def _keep(self, file: BufferedRandom) -> None:
        assert self._request is not None
        file.flush()
        # Mapped, since a file makes a system call each time that the parser asks where it is.
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            content.seek(self._data_start)
            try:
                header = read_header(cast(BinaryIO, content), self._request.syntax, self._parser)
            except Exception:
                self._refuse(CANNOT_UNDERSTAND, "No readable Study and SOP Instance UID")
                return
        os.fsync(file.fileno())
        file.close()
        self._held[header.study_key] = time.monotonic()
        self._intake.store(self._path, header, self.sender, self)
        self._file = None
        self._count("stored")

    def _count(self, outcome: str) -> None:
        self.counts[outcome] += 1
        meters.OBJECTS.labels(outcome).inc()

    def _check_space(self) -> None:
        if self._folder.free_mb() < self._settings.min_free_mb:
            raise OSError(0, "The disk is nearly full")

    def _refuse(self, status: int, reason: str) -> None:
        self._discard()
        if not self.counts["refused"]:
            log.warning("image_refused", sender=self.sender, reason=reason)
        self._count("refused")
        self._answer = Answer(status, reason)

    def _discard(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                self._file.close()
            with suppress(OSError):
                self._path.unlink()
        self._file = None


def _file_meta(request: StoreRequest, sender: str) -> bytes:
    """The start of a DICOM file. Packed here, because pydicom's writer is slow for each image."""

    def element(number: int, vr: bytes, value: bytes) -> bytes:
        return struct.pack("<HH2sH", 0x0002, number, vr, len(value)) + value

    group = b"".join(
        (
            struct.pack("<HH2s2xI2s", 0x0002, 0x0001, b"OB", 2, b"\0\1"),
            element(0x0002, b"UI", pad(request.sop_class.encode())),
            element(0x0003, b"UI", pad(request.sop_instance)),
            element(0x0010, b"UI", pad(request.syntax.encode())),
            element(0x0012, b"UI", pad(IMPLEMENTATION_UID.encode())),
            element(0x0013, b"SH", pad(IMPLEMENTATION_VERSION.encode(), b" ")),
            element(0x0017, b"AE", pad(sender.encode(), b" ")),
        )
    )
    return bytes(128) + b"DICM" + element(0x0000, b"UL", struct.pack("<I", len(group))) + group
