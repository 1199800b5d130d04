"""The ledger's tables. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime
from enum import StrEnum

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

from dicom_sr.results import Verdict


class State(StrEnum):
    RECEIVING = "receiving"
    QUEUED = "queued"
    ANALYZING = "analyzing"
    DELIVERING = "delivering"
    DONE = "done"
    FAILED = "failed"
    INCOMPLETE = "incomplete"
    UNDELIVERED = "undelivered"
    DISCARDED = "discarded"


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Decision(StrEnum):
    OPEN = "open"
    CONFIRMED = "confirmed"
    DISMISSED = "dismissed"


OWED = (DeliveryState.PENDING, DeliveryState.FAILED)
NEEDS_ATTENTION = (State.FAILED, State.INCOMPLETE, State.UNDELIVERED)
FINAL = (State.DONE, State.DISCARDED, *NEEDS_ATTENTION)


def now() -> datetime:
    return datetime.now(UTC)


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, so it is put back on reading."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

# The one data folder that this ledger describes.
owner = Table("owner", metadata, Column("folder_id", Text, primary_key=True))

studies = Table(
    "studies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("study_uid", Text, nullable=False, index=True),
    Column("patient_id", Text, nullable=False, index=True),
    Column("patient_name", Text, nullable=False),
    Column("accession", Text, nullable=False),
    Column("study_date", Text, nullable=False),
    Column("description", Text, nullable=False),
    Column("modality", Text, nullable=False),
    Column("scanner", Text, nullable=False, index=True),
    # The labels that a search looks at, without case or accents.
    Column("search", Text, nullable=False),
    Column("first_received_at", Moment, nullable=False),
    Column("last_received_at", Moment, nullable=False),
    Column("state", Text, nullable=False),
    Column("reason", Text),
    # When a receiving study is complete, or a queued one may start.
    Column("due_at", Moment),
    # Rises whenever an analysis that is under way must no longer be believed.
    Column("revision", Integer, nullable=False, default=0),
    Column("attempts", Integer, nullable=False, default=0),
    Column("interruptions", Integer, nullable=False, default=0),
    Column("allow_partial", Boolean, nullable=False, default=False),
    # A digest of the files last analyzed, which spares analyzing an identical re-send.
    Column("fingerprint", Text),
    # The number and the flag of the current result.
    Column("result_number", Integer),
    Column("flagged", Boolean, nullable=False, default=False),
    # Whether any flag of that result is still open.
    Column("to_review", Boolean, nullable=False, default=False),
    # When the study became done or discarded. Retention counts from here.
    Column("finished_at", Moment),
    Column("has_images", Boolean, nullable=False, default=True),
    Index(None, "state", "due_at"),
    Index(None, "has_images", "finished_at"),
    # In the worklist's order, with all that it filters by, so that no search reads the table.
    Index("ix_worklist", "to_review", "id", "state", "flagged", "study_date", "scanner", "search"),
)

senders = Table(
    "senders",
    metadata,
    Column("study_id", ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
    Column("ae_title", Text, primary_key=True),
)

results = Table(
    "results",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("study_id", ForeignKey("studies.id", ondelete="CASCADE"), nullable=False),
    Column("number", Integer, nullable=False),
    Column("identity", Text, nullable=False),
    # Relative to the data folder's `results`.
    Column("folder", Text, nullable=False),
    # File names in that folder, by kind: json, sr, seg, summary.
    Column("files", JSON, nullable=False),
    Column("flagged", Boolean, nullable=False),
    # Why there is no DICOM object, if there is none.
    Column("reason", Text),
    # What this result added to `tallies`, for the next one to take out again.
    Column("scanner", Text, nullable=False),
    Column("verdicts", JSON, nullable=False),
    Column("created_at", Moment, nullable=False),
    UniqueConstraint("study_id", "number"),
)

# A flag that is not `current` was cleared by a later result. It stays for its reviews.
flags = Table(
    "flags",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("study_id", ForeignKey("studies.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("header", Text, nullable=False),
    # The check, as result.json has it.
    Column("finding", JSON, nullable=False),
    Column("series_uids", JSON, nullable=False),
    Column("current", Boolean, nullable=False),
    Column("decision", Text, nullable=False, default=Decision.OPEN),
    Index(None, "name", "decision"),
)

reviews = Table(
    "reviews",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("flag_id", ForeignKey("flags.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("decision", Text, nullable=False),
    Column("note", Text, nullable=False),
    Column("reviewer", Text, nullable=False),
    Column("reviewed_at", Moment, nullable=False),
)

# Studies by the verdict of their current result. `week` is the Monday before their first image.
tallies = Table(
    "tallies",
    metadata,
    Column("week", Date, primary_key=True),
    Column("scanner", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    *(Column(verdict.value, Integer, nullable=False, default=0) for verdict in Verdict),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("result_id", ForeignKey("results.id", ondelete="CASCADE"), nullable=False),
    Column("destination", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("reason", Text),
    Column("attempts", Integer, nullable=False, default=0),
    Column("due_at", Moment, nullable=False),
    # The first of an unbroken run of failures. Giving up counts from here.
    Column("failing_since", Moment),
    Column("finished_at", Moment),
    UniqueConstraint("result_id", "destination", "kind"),
    Index(None, "state", "destination", "due_at"),
)
