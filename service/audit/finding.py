"""Fills the listing with the studies that an audit covers."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from service.audit import filters
from service.audit.context import Context
from service.audit.listing import Listing
from service.audit.pump import Attempt, pump
from service.audit.sources import tree
from service.audit.sources.archive import Answer, Archive
from service.audit.sources.connect import connect
from service.audit.sources.retrieval import find_series
from service.audit.sources.search import STUDY_KEYS, Search
from service.audit.studies import Facts, Study, count_of
from service.audit.study_list import ACCESSION, UID, Entry
from service.errors import HabitusError
from service.node.delivery.transport import BusyError
from service.workers import WorkerError

_Batch = list[tree.Chunk]


@dataclass
class SearchReport:
    """`gaps` say where studies may have been missed. `not_found` has each entry's line."""

    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    not_found: dict[Entry, int] = field(default_factory=dict)


def find_studies(
    context: Context, listing: Listing, wanted: Mapping[Entry, int] | None
) -> SearchReport:
    audit = context.audit
    report = SearchReport(not_found=dict(wanted or {}))
    bar = context.progress.add_task("Finding studies", total=None)

    def consider(study: Study) -> None:
        context.pace.sleep()
        entries = [Entry(keyword, study.facts.get(keyword, "")) for keyword in (UID, ACCESSION)]
        for entry in entries:
            report.not_found.pop(entry, None)
        is_wanted = wanted is None or any(entry in wanted for entry in entries)
        if is_wanted and filters.admits(audit, study):
            listing.add(study)
            context.progress.update(bar, completed=len(listing))

    if isinstance(address := audit.address, Path):
        _read_tree(context, listing, address)
        for parts in listing.parts():
            consider(tree.join(parts))
        _sample(listing, audit.sample, lambda _: True)
    else:
        with connect(address, audit, context.ae_title) as archive:
            # A wrong address or login is reported at once, and not waited out.
            context.pace.wait_until_open()
            ping(archive)
            for facts in _search(context, archive, wanted, report):
                if UID in facts:
                    consider(_listed(facts, audit.send_back))
            _sample(listing, audit.sample, partial(_has_station, context, archive))
    context.progress.remove_task(bar)
    return report


def ping(archive: Archive) -> None:
    """Search for a study that does not exist."""
    if archive.find("STUDY", {UID: "2.25.0"}).cut:
        raise BusyError("The PACS refuses to search")


def _search(
    context: Context, archive: Archive, wanted: Mapping[Entry, int] | None, report: SearchReport
) -> Iterator[Facts]:
    def find(keys: Mapping[str, str]) -> Answer:
        return context.persist(lambda: archive.find("STUDY", keys))

    if wanted is None:
        search = Search(find, context.audit.first_day, context.audit.last_day)
        yield from search
        report.gaps += search.gaps
        report.notes += search.notes
        return
    for entry, line in wanted.items():
        answer = find(STUDY_KEYS | {entry.keyword: entry.value})
        yield from answer.matches
        if answer.cut:
            report.gaps.append(f"The archive cut short its answer for line {line} of the list.")


def _listed(facts: Facts, send_back: bool) -> Study:
    """A study that has grown is analyzed again, unless our own results make it grow."""
    images = count_of(facts, "NumberOfStudyRelatedInstances")
    return Study(facts[UID], facts, "" if send_back else str(images), images)


def _has_station(context: Context, archive: Archive, study: Study) -> bool:
    """An archive knows the station only by series. In doubt, the images will tell."""
    if not context.audit.stations:
        return True
    context.pace.wait_until_open()
    try:
        answer = find_series(archive, study)
    except HabitusError:
        context.persist(partial(ping, archive))
        return True
    return answer.cut or filters.admits_any(context.audit, answer.matches)


def _sample(listing: Listing, size: int | None, passes: Callable[[Study], bool]) -> None:
    """Keep the first studies that pass."""
    kept = 0
    for study in listing:
        if not passes(study):
            listing.remove(study)
        elif (kept := kept + 1) == size:
            listing.remove_after(study)
            return


def _read_tree(context: Context, listing: Listing, root: Path) -> None:
    bar = context.progress.add_task("Reading headers", total=None)

    def batches() -> Iterator[_Batch]:
        batch: _Batch = []
        for chunk in tree.walk(root, skip=context.audit.out):
            context.pace.wait_until_open()
            context.progress.advance(bar, len(chunk.stamps))
            if not listing.meet_chunk(chunk.fingerprint):
                batch.append(chunk)
            if sum(len(one.stamps) for one in batch) >= tree.CHUNK_FILES // 2:
                yield batch
                batch = []
        if batch:
            yield batch

    def settle(attempt: Attempt[_Batch], done: Future[list[list[Study]]]) -> Attempt[_Batch] | None:
        try:
            parts = done.result()
        except WorkerError as error:
            if attempt.number < context.settings.max_attempts:
                return attempt.next(0)
            reason = f"The headers could not be read: {error}"
            parts = [[tree.unreadable_part(chunk, reason)] for chunk in attempt.item]
        listing.add_parts(zip((one.fingerprint for one in attempt.item), parts, strict=True))
        return None

    pump(
        batches(),
        lambda attempt: context.executor.submit(tree.read_chunks, attempt.item),
        settle,
        slots=context.slots,
        may_start=context.pace.is_open,
        pace=context.pace,
    )
    context.progress.remove_task(bar)
