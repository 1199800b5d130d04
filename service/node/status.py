"""The node's state, for an operator's eyes or a monitoring script."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.table import Table

from service.errors import HabitusError
from service.logs import describe
from service.node.folder import DataFolder
from service.node.ledger import reports
from service.node.ledger.database import Ledger
from service.node.ledger.reports import Study
from service.node.ledger.schema import NEEDS_ATTENTION, DeliveryState, State
from service.settings import Settings

_ROWS = 20


@dataclass(frozen=True)
class Overview:
    """`listed` is the latest studies, with the latest that need attention."""

    data_dir: str
    running: bool
    free_mb: int
    disk_low: bool
    studies: Mapping[str, int]
    deliveries: Mapping[str, Mapping[str, int]]
    listed: Sequence[Study]


@contextmanager
def existing_ledger(settings: Settings) -> Iterator[tuple[DataFolder, Ledger]]:
    """The ledger of a node that has run before. This creates and migrates nothing."""
    folder = DataFolder(settings.data_dir)
    try:
        if not (folder.id_file if settings.database_url else folder.ledger).exists():
            raise HabitusError(f"No node has run in {folder.root}; give --data-dir or --config")
        with closing(Ledger(folder, settings.database_url)) as ledger:
            yield folder, ledger
    except PermissionError as error:
        raise HabitusError(f"{folder.root}: {describe(error)}; run as the node's user") from None


def lookup(folder: DataFolder, ledger: Ledger, reference: str) -> list[Study]:
    with ledger.read() as db:
        if found := reports.find(db, folder, reference):
            return found
    raise HabitusError(f"No study has the number or UID {reference!r}")


def overview(settings: Settings, reference: str | None = None) -> Overview:
    with existing_ledger(settings) as (folder, ledger), ledger.read() as db:
        if reference is None:
            groups = (NEEDS_ATTENTION, tuple(set(State) - set(NEEDS_ATTENTION)))
            listed = [row for states in groups for row in reports.latest(db, folder, states, _ROWS)]
        else:
            listed = lookup(folder, ledger, reference)
        return Overview(
            data_dir=str(folder.root),
            running=folder.in_use(),
            free_mb=folder.free_mb(),
            disk_low=folder.free_mb() < settings.min_free_mb,
            studies=reports.count_studies(db),
            deliveries=reports.count_deliveries(db, settings.all_destinations),
            listed=listed,
        )


def show(view: Overview, *, details: bool) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    say = console.out
    say(f"Node: {'running' if view.running else 'not running'} in {view.data_dir}")
    say(f"Disk: {view.free_mb} MB free{', too little to accept images' if view.disk_low else ''}")
    counts = [f"{view.studies[state]} {state}" for state in State if state in view.studies]
    say(f"Studies: {', '.join(counts) or 'none'}")
    for name, objects in view.deliveries.items():
        counts = [f"{objects[state]} {state}" for state in DeliveryState if objects[state]]
        say(f"To {name}: {', '.join(counts) or 'nothing yet'}")
    if not view.listed:
        return
    table = Table("Study", "Last image", "State", "Flagged", "Reason", box=None, pad_edge=False)
    for study in view.listed:
        table.add_row(
            str(study.id),
            f"{study.last_received_at.astimezone():%Y-%m-%d %H:%M}",
            study.state,
            "yes" if study.flagged else "",
            "".join(filter(str.isprintable, study.reason or "")),
        )
    console.print("", table, sep="\n")
    for study in view.listed if details else ():
        say(f"\nStudy {study.id}: {study.study_uid}")
        say(f"Images: {'in the spool' if study.has_images else 'deleted'}")
        say(f"Result: {study.result_dir or 'none'}")
