"""Empties the outbox of one destination."""

import time
from contextlib import ExitStack
from datetime import timedelta

from service.logs import describe, log
from service.node.delivery.choice import transport_for
from service.node.delivery.transport import Parcel, RefusedError, Send, UnreachableError
from service.node.folder import DataFolder
from service.node.ledger import outbox
from service.node.ledger.database import Ledger
from service.node.ledger.outbox import Delivery
from service.node.ledger.schema import DeliveryState, now
from service.settings import Settings

# The longest that fresh work waits for a look at a destination that was down.
_MAX_PAUSE_SECONDS = 10.0


class Courier:
    def __init__(self, name: str, settings: Settings, folder: DataFolder, ledger: Ledger) -> None:
        self._name, self._settings, self._folder, self._ledger = name, settings, folder, ledger
        self._destination = settings.all_destinations[name]
        self._transport = transport_for(self._destination, settings.ae_title)
        self._paused_until = 0.0

    def step(self) -> bool:
        """Send what is due of one result, if anything is."""
        if time.monotonic() < self._paused_until:
            return False
        with self._ledger.read() as db:
            batch = outbox.next_batch(db, self._name)
        if not batch:
            return False
        with ExitStack() as session:
            try:
                send = session.enter_context(self._transport.connect())
            except Exception as error:
                for delivery in batch:
                    self._fail(delivery, error)
                return True
            for delivery in batch:
                self._deliver(delivery, send)
        return True

    def _deliver(self, delivery: Delivery, send: Send) -> None:
        if delivery.kind not in self._destination.objects:
            self._finish(delivery, DeliveryState.CANCELLED, "No longer among the objects to send")
            return
        path = self._folder.results / delivery.path
        try:
            if not path.exists():
                raise RefusedError("The result's file is gone from the data folder")
            warning = send(Parcel(path, delivery.study_key, delivery.result_number))
        except Exception as error:
            self._fail(delivery, error)
        else:
            self._finish(delivery, DeliveryState.DELIVERED, warning)

    def _fail(self, delivery: Delivery, error: Exception) -> None:
        reason = describe(error)
        wait = self._settings.back_off_seconds(delivery.attempts + 1)
        if isinstance(error, UnreachableError):
            # Spares a destination that is down one connection for each waiting result.
            pause = min(self._settings.retry_seconds, _MAX_PAUSE_SECONDS)
            self._paused_until = time.monotonic() + pause
        failing_for = now() - (delivery.failing_since or now())
        if isinstance(error, RefusedError):
            self._finish(delivery, DeliveryState.FAILED, reason)
        elif failing_for >= timedelta(hours=self._settings.give_up_hours):
            self._finish(delivery, DeliveryState.FAILED, f"Gave up: {reason}")
        else:
            with self._ledger.write() as db:
                outbox.postpone(db, delivery, now() + timedelta(seconds=wait), reason)
            log.warning("object_postponed", **self._fields(delivery, reason), seconds=wait)

    def _finish(self, delivery: Delivery, state: DeliveryState, reason: str | None) -> None:
        with self._ledger.write() as db:
            outbox.finish(db, delivery, state, reason)
        write = log.error if state is DeliveryState.FAILED else log.info
        write(f"object_{state}", **self._fields(delivery, reason))

    def _fields(self, delivery: Delivery, reason: str | None) -> dict[str, object]:
        fields = {"study": delivery.study_id, "destination": self._name, "object": delivery.kind}
        return {**fields, "reason": reason} if reason else fields
