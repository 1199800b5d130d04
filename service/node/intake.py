"""The spool: images come in, studies become complete, and finished ones are deleted.

A study is `receiving` in the ledger before any image of it is acknowledged, and stays so while it
is held here. Its other images then need no ledger write: the files themselves are the record.
"""

import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from service.logs import describe, log
from service.node import files
from service.node.folder import DataFolder
from service.node.header import Header, read_spooled
from service.node.ledger import studies
from service.node.ledger.database import Ledger
from service.node.ledger.schema import now
from service.settings import Settings


@dataclass
class Arrival:
    """A study whose images are coming in. `holders` are the connections that keep it open."""

    study_id: int
    last_image_at: datetime
    senders: set[str] = field(default_factory=set)
    holders: set[object] = field(default_factory=set)


class Intake:
    """`on_due` hears when the last holder lets go of a study that has been quiet long enough."""

    def __init__(
        self, settings: Settings, folder: DataFolder, ledger: Ledger, on_due: Callable[[], None]
    ) -> None:
        self._folder, self._ledger, self._on_due = folder, ledger, on_due
        self._quiet = timedelta(seconds=settings.quiet_seconds)
        self._keep = timedelta(hours=settings.keep_images_hours)
        self._arrivals: dict[str, Arrival] = {}
        self._lock = threading.Lock()

    def store(self, image: Path, header: Header, sender: str, holder: object) -> None:
        """Move a synced file into its study, and hold the study until `holder` releases it."""
        arrival = self._hold(header, sender, holder)
        target = self._folder.spool / header.study_key / header.file_name
        if _same_content(image, target):
            # The old file keeps its timestamp, which tells an unchanged study.
            image.unlink()
            files.sync(target.parent)
        else:
            files.move(image, target)
        arrival.last_image_at = now()

    def release(self, study_key: str, holder: object) -> None:
        with self._lock:
            if arrival := self._arrivals.get(study_key):
                arrival.holders.discard(holder)
        if arrival and not arrival.holders and arrival.last_image_at + self._quiet <= now():
            self._on_due()

    def complete(self) -> bool:
        """Queue the studies that have gone quiet, and say whether there were any."""
        with self._lock:
            held = {key: arrival for key, arrival in self._arrivals.items() if arrival.holders}
            with self._ledger.write() as db:
                for key in self._arrivals.keys() - held:
                    last = self._arrivals[key].last_image_at
                    studies.set_deadline(db, self._arrivals[key].study_id, last, last + self._quiet)
                completed = studies.complete(db, [arrival.study_id for arrival in held.values()])
            self._arrivals = held
        for study_id in completed:
            log.info("study_complete", study=study_id)
        return bool(completed)

    def expire_one(self) -> bool:
        """Delete the images of one study that finished long enough ago, if there is one."""
        trash = self._folder.scratch_path()
        with self._lock, self._ledger.write() as db:
            expired = studies.expire_one(db, now() - self._keep)
            if expired is None:
                return False
            study_id, key = expired
            if (self._folder.spool / key).exists():
                (self._folder.spool / key).rename(trash)
                files.sync(self._folder.spool)
        shutil.rmtree(trash, ignore_errors=True)
        log.info("images_deleted", study=study_id)
        return True

    def recover(self) -> None:
        """Restart the timers, and adopt images that the ledger is too old or too new to know."""
        with self._ledger.write() as db:
            studies.restart_timers(db, now() + self._quiet)
            known = studies.last_received(db)
            for study in self._folder.spool.iterdir():
                changed_at = datetime.fromtimestamp(study.stat().st_mtime, UTC)
                if study.name in known and changed_at <= known[study.name]:
                    continue
                for sender, header in _one_header_per_sender(study).items():
                    labels, due_at = header.labels(), now() + self._quiet
                    study_id = studies.receive(db, study.name, labels, sender, due_at)
                    log.info("study_recovered", study=study_id)

    def _hold(self, header: Header, sender: str, holder: object) -> Arrival:
        key = header.study_key
        with self._lock:
            arrival = self._arrivals.get(key)
            if arrival is None or sender not in arrival.senders:
                files.make_folder(self._folder.spool / key)
                with self._ledger.write() as db:
                    study_id = studies.receive(
                        db, key, header.labels(), sender, now() + self._quiet
                    )
                arrival = self._arrivals.setdefault(key, Arrival(study_id, now()))
                arrival.senders.add(sender)
                log.info("study_receiving", study=study_id, sender=sender)
            arrival.holders.add(holder)
            return arrival


def _same_content(new: Path, old: Path) -> bool:
    if not old.exists() or old.stat().st_size != new.stat().st_size:
        return False
    # Not `filecmp`, whose cache goes by name, size and time.
    with new.open("rb") as first, old.open("rb") as second:
        while block := first.read(2**20):
            if block != second.read(2**20):
                return False
    return True


def _one_header_per_sender(study: Path) -> dict[str, Header]:
    headers = {}
    for image in study.glob("*.dcm"):
        try:
            header, sender = read_spooled(image)
        except Exception as error:
            log.warning("spooled_file_unreadable", reason=describe(error))
        else:
            headers[sender] = header
    return headers
