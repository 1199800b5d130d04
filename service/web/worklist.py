"""Finding studies. Those with a flag to review come first, then the newest."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import ColumnElement, Connection, Select, exists, func, select

from dicom_sr.checks import CHECKS
from service.node.ledger.flags import Flag, find_flags
from service.node.ledger.schema import FINAL, NEEDS_ATTENTION, Decision, State, flags, studies
from service.node.ledger.studies import searchable

STATE_GROUPS = {
    "attention": NEEDS_ATTENTION,
    "active": tuple(state for state in State if state not in FINAL),
}


def _known_check(name: str) -> str:
    if name not in CHECKS:
        raise ValueError(f"must be one of {', '.join(CHECKS)}")
    return name


CheckName = Annotated[str, AfterValidator(_known_check)]
Scanner = Annotated[str, Field(pattern=r"^[^\x00]*$", description="As in a study's `scanner`.")]


class Choices(BaseModel):
    """Query parameters. An empty one, as a form sends it, counts as not given."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_empty(cls, given: Mapping[str, object]) -> dict[str, object]:
        return {key: value for key, value in given.items() if value != ""}


class Paging(Choices):
    page: int = Field(default=1, ge=1, le=10**6)
    per_page: int = Field(default=50, ge=1, le=500)

    def of(self, query: Select[Any]) -> Select[Any]:
        return query.limit(self.per_page).offset((self.page - 1) * self.per_page)


class Filter(Paging):
    q: str = Field(
        default="",
        max_length=200,
        description="Words from the name, patient ID, accession or description; or a study UID.",
    )
    flag: Decision | Literal["any", "none"] | None = None
    check: CheckName | None = Field(default=None, description="Flagged by this check.")
    scanner: Scanner | None = None
    state: State | Literal["attention", "active"] | None = None
    date_from: date | None = Field(default=None, description="The earliest study date.")
    date_to: date | None = Field(default=None, description="The latest study date.")


@dataclass(frozen=True)
class Labels:
    """A study as its header and the ledger describe it. `study_date` is the header's text."""

    id: int
    study_uid: str
    patient_name: str
    patient_id: str
    accession: str
    study_date: str
    description: str
    modality: str
    scanner: str
    first_received_at: datetime
    last_received_at: datetime
    state: State
    reason: str | None
    has_images: bool
    result_number: int | None
    flagged: bool
    to_review: bool


@dataclass(frozen=True)
class Entry(Labels):
    flags: list[Flag]


@dataclass(frozen=True)
class Worklist:
    total: int
    page: int
    per_page: int
    studies: list[Entry]


def search(db: Connection, choice: Filter) -> Worklist:
    where = [*_text_conditions(db, choice.q), *_conditions(choice)]
    order = (studies.c.to_review.desc(), studies.c.id.desc())
    ids = list(db.scalars(choice.of(select(studies.c.id).where(*where).order_by(*order))))
    if len(ids) < choice.per_page and (ids or choice.page == 1):
        # Reaching the last page took one pass over the studies. Counting would take another.
        total = (choice.page - 1) * choice.per_page + len(ids)
    else:
        total = db.execute(select(func.count()).select_from(studies).where(*where)).scalar_one()
    found = entries(db, ids)
    return Worklist(total, choice.page, choice.per_page, [found[id_] for id_ in ids])


def entries(db: Connection, ids: list[int] | Select[Any]) -> dict[int, Entry]:
    """These studies by ID, each with the flags of its current result."""
    flags_of = defaultdict(list)
    for flag in find_flags(db, flags.c.study_id.in_(ids)):
        flags_of[flag.study_id].append(flag)
    query = select(*(studies.c[name] for name in Labels.__annotations__))
    rows = db.execute(query.where(studies.c.id.in_(ids))).mappings()
    return {
        row["id"]: Entry(**{**row, "state": State(row["state"]), "flags": flags_of[row["id"]]})
        for row in rows
    }


def scanners(db: Connection) -> list[str]:
    query = select(studies.c.scanner).distinct().order_by(studies.c.scanner)
    return list(db.scalars(query))


def next_to_review(db: Connection, after: int) -> int | None:
    """The study that follows this one among those to review, going round at the end."""
    waiting = select(func.max(studies.c.id)).where(studies.c.to_review, studies.c.id != after)
    found: int | None = db.scalar(waiting.where(studies.c.id < after)) or db.scalar(waiting)
    return found


def _text_conditions(db: Connection, text: str) -> list[ColumnElement[bool]]:
    words = searchable(text).split()
    is_uid = studies.c.study_uid == " ".join(words)
    if words and db.scalar(select(exists().where(is_uid))):
        return [is_uid]
    # The longest word first, as it is likely to rule out the most.
    longest_first = sorted(set(words), key=len, reverse=True)
    return [studies.c.search.contains(word, autoescape=True) for word in longest_first]


def _conditions(choice: Filter) -> Iterator[ColumnElement[bool]]:
    if choice.flag == "none":
        yield ~studies.c.flagged
    if choice.check or choice.flag not in (None, "none"):
        flagged = select(flags.c.study_id).where(flags.c.current)
        if choice.check:
            flagged = flagged.where(flags.c.name == choice.check)
        if isinstance(choice.flag, Decision):
            flagged = flagged.where(flags.c.decision == choice.flag)
        yield studies.c.id.in_(flagged)
    if choice.scanner:
        yield studies.c.scanner == choice.scanner
    if choice.state == State.DONE:
        # Nearly all are. As an expression, this keeps SQLite from taking them by state and sorting.
        yield studies.c.state.concat("") == State.DONE
    elif choice.state:
        yield studies.c.state.in_(STATE_GROUPS.get(choice.state, [choice.state]))
    if choice.date_from or choice.date_to:
        days = (choice.date_from or date.min, choice.date_to or date.max)
        first, last = (day.isoformat().replace("-", "") for day in days)
        yield studies.c.study_date.between(first, last)
