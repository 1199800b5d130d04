"""Writes the tables and the report, in one pass over the finished studies."""

from contextlib import closing
from dataclasses import dataclass

from service.audit.context import Context
from service.audit.finding import SearchReport
from service.audit.folder import AuditFolder
from service.audit.listing import Listing
from service.audit.report.page import render
from service.audit.report.tally import Tally
from service.audit.store import Store
from service.audit.tables import csv_table, replacing, tables


@dataclass(frozen=True)
class Summary:
    """Counts of studies. A failed one has a series that failed."""

    studies: int
    flagged: int
    failed: int
    pending: int
    search: SearchReport


def export(
    context: Context,
    folder: AuditFolder,
    listing: Listing,
    store: Store,
    search: SearchReport,
    pending: int,
) -> Summary:
    """Results of studies that this run does not cover stay in the store, and out of the tables."""
    bar = context.progress.add_task("Writing", total=len(listing) - pending)
    with closing(Tally()) as tally, tables(folder.root, folder.unfinished) as write:
        for key, version, rows in store.studies():
            context.pace.sleep()
            if not listing.holds(key, version):
                continue
            context.progress.advance(bar)
            for row in rows:
                write(row)
            if rows:
                tally.add(rows)
        page = render(context.audit, tally, search, pending)
    _write_not_found(folder, search, hidden=context.audit.pseudonym_key is not None)
    with replacing(folder.report, folder.unfinished) as path:
        path.write_text(page, encoding="utf-8", errors="replace")
    context.progress.remove_task(bar)
    return Summary(tally.studies, tally.flagged, tally.failed, pending, search)


def _write_not_found(folder: AuditFolder, search: SearchReport, hidden: bool) -> None:
    target = folder.root / "not_found.csv"
    if not search.not_found:
        target.unlink(missing_ok=True)
        return
    columns = ["line"] if hidden else ["line", "identifier"]
    with replacing(target, folder.unfinished) as path, csv_table(path, columns) as write:
        for entry, line in search.not_found.items():
            write({"line": line, "identifier": entry.value})
