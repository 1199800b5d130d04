"""The command that audits an archive."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from service.cli.node import Config
from service.errors import HabitusError

if TYPE_CHECKING:
    from service.audit.finding import SearchReport
    from service.audit.options import Audit

_AUTHORIZATION = "HABITUS_AUDIT_AUTHORIZATION"
_FLAGS = {
    "first_day": "--from",
    "last_day": "--to",
    "modalities": "--modality",
    "stations": "--station",
    "study_list": "--list",
    "studies_per_hour": "--rate",
}


def _option(panel: str, text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


def audit(
    source: Annotated[
        str, typer.Argument(help="A folder, a PACS as AET@HOST:PORT, or a DICOMweb URL.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Gets the tables and the report.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the studies, and do no more.")
    ] = False,
    pseudonym_key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Replace identifiers by pseudonyms, with this secret."),
    ] = None,
    config: Config = None,
    first_day: Annotated[
        str | None, _option("Studies", "The first study date.", "YYYY-MM-DD", "--from")
    ] = None,
    last_day: Annotated[
        str | None, _option("Studies", "The last study date.", "YYYY-MM-DD", "--to")
    ] = None,
    modality: Annotated[list[str] | None, _option("Studies", "By default both.", "CT|MR")] = None,
    station: Annotated[
        list[str] | None, _option("Studies", "A Station Name. May be repeated.", "NAME")
    ] = None,
    study_list: Annotated[
        Path | None,
        _option("Studies", "Accession numbers or Study Instance UIDs, as CSV.", "FILE", "--list"),
    ] = None,
    sample: Annotated[int | None, _option("Studies", "A random sample of this size.", "N")] = None,
    seed: Annotated[int, _option("Studies", "Chooses the sample.", "N")] = 0,
    workers: Annotated[
        int | None,
        _option("Running", "Studies at once. By default 2, or the cluster's threads.", "N"),
    ] = None,
    cluster: Annotated[
        str | None, _option("Running", "Run on this Dask scheduler's workers.", "ADDRESS")
    ] = None,
    rate: Annotated[float | None, _option("Running", "Studies per hour, at most.", "N")] = None,
    exclude_hours: Annotated[
        list[str] | None,
        _option("Running", "Pause, as in 'Mon-Fri 07:00-19:00'. May be repeated.", "HOURS"),
    ] = None,
    retry_failed: Annotated[
        bool, _option("Running", "Analyze failed studies again.", None, "--retry-failed")
    ] = False,
    report_only: Annotated[
        bool, _option("Running", "Report on the studies finished so far.", None, "--report-only")
    ] = False,
    ae_title: Annotated[str | None, _option("PACS", "Ours. By default HABITUS.", "AET")] = None,
    move_to: Annotated[
        str | None, _option("PACS", "Use C-MOVE, and listen here for the images.", "AET@IP:PORT")
    ] = None,
    send_back: Annotated[
        bool, _option("PACS", "Store the SR, SEG and summary in the PACS.", None, "--send-back")
    ] = False,
    timeout_seconds: Annotated[
        float | None, _option("PACS", "How long to wait for an answer. By default 120.", "N")
    ] = None,
    tls: Annotated[bool, _option("PACS", "Use DICOM over TLS.", None, "--tls")] = False,
    ca: Annotated[Path | None, _option("PACS", "Trust only this authority.", "FILE")] = None,
    certificate: Annotated[Path | None, _option("PACS", "Our TLS certificate.", "FILE")] = None,
    private_key: Annotated[Path | None, _option("PACS", "That certificate's key.", "FILE")] = None,
) -> None:
    """Check the headers of a whole archive and measure its body composition.

    Exits with 0 if it ran, 1 if the search may have missed studies, and 2 if it could not run.
    """
    import os
    import signal
    import threading
    from contextlib import ExitStack

    from service.audit.pace import StoppedError
    from service.audit.progress import progress_bar
    from service.audit.run import count_studies, run_audit
    from service.cluster import Cluster
    from service.logs import configure_logging
    from service.settings import load_settings

    if out is None and not dry_run:
        raise HabitusError("Say where the audit goes, with --out DIR")
    trust = {"ca": ca, "certificate": certificate, "private_key": private_key}
    plan = _validated(
        source=source,
        out=out or os.devnull,
        first_day=first_day,
        last_day=last_day,
        modalities=[one for text in modality for one in text.split(",")] if modality else None,
        stations=station,
        study_list=study_list,
        sample=sample,
        seed=seed,
        pseudonym_key=pseudonym_key,
        workers=workers,
        studies_per_hour=rate,
        exclude_hours=exclude_hours,
        ae_title=ae_title,
        move_to=move_to,
        send_back=send_back,
        timeout_seconds=timeout_seconds,
        tls=trust if tls or any(trust.values()) else None,
        authorization=os.environ.get(_AUTHORIZATION) or None if "://" in source else None,
    )
    settings = load_settings(config)
    configure_logging(settings.log_level, settings.log_format)
    os.umask(0o077)
    stop = threading.Event()

    def on_signal(number: int, _: object) -> None:
        stop.set()
        # A second signal ends the audit at once, which loses no finished study.
        signal.signal(number, signal.SIG_DFL)

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, on_signal))
        executor = None
        if cluster is not None:
            executor = Cluster(
                cluster,
                timeout_seconds=settings.worker_timeout_seconds,
                memory_mb=settings.worker_memory_mb,
            )
            stack.callback(executor.kill)
        try:
            with progress_bar() as progress:
                how: dict[str, Any] = {"executor": executor, "stop": stop, "progress": progress}
                if dry_run:
                    count = count_studies(plan, settings, **how)
                else:
                    summary = run_audit(
                        plan, settings, retry_failed=retry_failed, report_only=report_only, **how
                    )
        except StoppedError as error:
            typer.echo(f"habitus: {error}", err=True)
            raise typer.Exit(130) from None
    if dry_run:
        print(f"Studies: {count.studies}")
        if count.images is not None:
            print(f"Images: {count.images}")
        _conclude(count.search)
        return
    print(f"Studies: {summary.studies}")
    print(f"With an implausible header: {summary.flagged}")
    print(f"With a failure: {summary.failed}")
    if summary.pending:
        print(f"Still to analyze: {summary.pending}")
    print(f"Report: {plan.out / 'report.html'}")
    _conclude(summary.search)


def _validated(**given: object) -> "Audit":
    from pydantic import ValidationError

    from service.audit.options import Audit

    try:
        return Audit.model_validate({name: one for name, one in given.items() if one is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        name = "".join(map(str, fault["loc"][:1]))
        flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
        raise HabitusError(f"{flag}: {message}" if name else message) from None


def _conclude(search: "SearchReport") -> None:
    if lines := list(search.not_found.values()):
        shown = ", ".join(map(str, lines[:10])) + (", ..." if lines[10:] else "")
        print(f"Listed but not found: {len(lines)} (line {shown})")
    for text in (*search.notes, *search.gaps):
        typer.echo(f"habitus: {text}", err=True)
    if search.gaps:
        raise typer.Exit(1)
