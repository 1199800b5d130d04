"""The commands that run and look after a node."""

from pathlib import Path
from typing import Annotated

import typer

from service.errors import HabitusError

Config = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Settings file. By default ./habitus.toml, if it exists."),
]
DataDir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Images, results and the ledger. By default ./habitus-data."),
]
_STUDY_HELP = "A study's number in `habitus status`, or its Study Instance UID."


def serve(
    config: Config = None,
    data_dir: DataDir = None,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Where to listen. By default 127.0.0.1.")
    ] = None,
    port: Annotated[int | None, typer.Option(help="The DICOM port. By default 11112.")] = None,
    http_port: Annotated[
        int | None, typer.Option(help="The dashboard's port. By default 8104.")
    ] = None,
    ae_title: Annotated[str | None, typer.Option(help="By default HABITUS.")] = None,
    send_to: Annotated[
        list[str] | None,
        typer.Option(metavar="AET@HOST:PORT", help="Send results here. May be repeated."),
    ] = None,
    quiet_seconds: Annotated[
        float | None,
        typer.Option(help="A study is complete this long after its last image. By default 60."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Studies analyzed at once. By default 2.")
    ] = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Analyze on this Dask scheduler's workers."),
    ] = None,
) -> None:
    """Receive studies by C-STORE, analyze them, and send the results on."""
    import os
    import signal
    import sys
    import time
    from contextlib import nullcontext

    from service.logs import configure_logging, log
    from service.node.node import Node
    from service.settings import load_settings
    from service.web.server import Dashboard

    settings = load_settings(
        config,
        data_dir=data_dir,
        host=host,
        port=port,
        http_port=http_port,
        ae_title=ae_title,
        send_to=send_to or None,
        quiet_seconds=quiet_seconds,
        workers=workers,
        cluster=cluster,
    )
    configure_logging(settings.log_level, settings.log_format)
    os.umask(0o077)
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))
    with (
        Node(settings) as node,
        Dashboard(node) if settings.dashboard else nullcontext() as dashboard,
    ):
        # Only for a person at a terminal: a log must not hold a way in.
        if dashboard and sys.stdout.isatty():
            print(f"Dashboard: {dashboard.login_url}")
        # Python runs a handler only when this thread wakes, and another thread may get the signal.
        while not signals:
            time.sleep(0.2)
        log.info("draining", signal=signal.Signals(signals[0]).name)
        # A second signal ends the node at once, which loses nothing.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)


def status(
    study: Annotated[str | None, typer.Argument(help=_STUDY_HELP)] = None,
    config: Config = None,
    data_dir: DataDir = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the queue, the destinations, and the studies that need attention."""
    from pydantic import TypeAdapter

    from service.node.status import Overview, overview, show
    from service.settings import load_settings

    view = overview(load_settings(config, data_dir=data_dir), study)
    if json:
        print(TypeAdapter(Overview).dump_json(view, indent=2).decode())
    else:
        show(view, details=study is not None)


def retry(
    study: Annotated[str | None, typer.Argument(help=_STUDY_HELP)] = None,
    config: Config = None,
    data_dir: DataDir = None,
    partial: Annotated[
        bool,
        typer.Option("--partial", help="Supersede a result although some of its images are gone."),
    ] = False,
) -> None:
    """Try failed analyses and deliveries again: all of them, or one study's."""
    from service.node.ledger import operator
    from service.node.status import existing_ledger, lookup
    from service.settings import load_settings

    if partial and study is None:
        raise HabitusError("--partial needs a study")
    with existing_ledger(load_settings(config, data_dir=data_dir)) as (folder, ledger):
        ids = None if study is None else [found.id for found in lookup(folder, ledger, study)]
        with ledger.write() as db:
            if ids is None:
                queued = operator.retry_all(db)
            else:
                queued = operator.retry(db, ids, allow_partial=partial)
        print(f"Studies to analyze again: {queued.analyses}")
        print(f"Objects to send again: {queued.deliveries}")
        if not folder.in_use():
            print("The node is not running. It does this work when it starts.")


def discard(
    study: Annotated[str, typer.Argument(help=_STUDY_HELP)],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Give up on a failed, incomplete or undelivered study, so that its images can expire."""
    from service.node.ledger import operator
    from service.node.status import existing_ledger, lookup
    from service.settings import load_settings

    settings = load_settings(config, data_dir=data_dir)
    with existing_ledger(settings) as (folder, ledger):
        found = lookup(folder, ledger, study)
        with ledger.write() as db:
            if not operator.discard(db, [one.id for one in found]):
                raise HabitusError(
                    f"The study is {found[0].state}; "
                    "only a failed, incomplete or undelivered one can be discarded"
                )
    print(f"Discarded. The node deletes its images in {settings.keep_images_hours:g} hours.")


def echo(
    target: Annotated[
        str | None,
        typer.Argument(help="A destination's name, or AET@HOST:PORT. By default all destinations."),
    ] = None,
    config: Config = None,
) -> None:
    """Check that destinations answer. Exits with 1 if one does not."""
    from service.logs import configure_logging
    from service.node.delivery.choice import transport_for
    from service.node.peers import DicomDestination
    from service.settings import load_settings

    settings = load_settings(config)
    configure_logging(settings.log_level, settings.log_format)
    destinations = settings.all_destinations
    if target is not None:
        try:
            destinations = {
                target: destinations.get(target) or DicomDestination.from_address(target)
            }
        except ValueError as error:
            raise HabitusError(f"{error}, nor the name of a destination") from None
    if not destinations:
        raise HabitusError("No destination is configured; give one as AET@HOST:PORT")
    failed = False
    for name, destination in destinations.items():
        try:
            transport_for(destination, settings.ae_title).echo()
            print(f"{name}: ok")
        except HabitusError as error:
            print(f"{name}: {error}")
            failed = True
    if failed:
        raise typer.Exit(1)
