"""The command that analyzes files on disk."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli.node import Config


def analyze(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", exists=True, help="DICOM files, or folders of them."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", file_okay=False, help="Gets one folder for each study.")
    ],
    all_slices: Annotated[
        bool, typer.Option("--all-slices", help="Segment every slice, not only T12 to L4.")
    ] = False,
    config: Config = None,
    workers: Annotated[
        int | None, typer.Option(help="Studies analyzed at once. By default 2.")
    ] = None,
) -> None:
    """Analyze studies on disk. Exits with 1 if a study failed or a file is damaged."""
    from rich.console import Console
    from rich.progress import Progress

    from service.logs import configure_logging
    from service.offline.batch import analyze_files
    from service.settings import load_settings

    settings = load_settings(config, workers=workers)
    configure_logging(settings.log_level, settings.log_format)
    if all_slices:
        analysis = settings.analysis.model_copy(update={"all_slices": True})
        settings = settings.model_copy(update={"analysis": analysis})
    console, errors = Console(), Console(stderr=True)
    failed = False
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        for outcome in analyze_files(paths, out, settings, progress):
            # Not above, where importing pydicom would hold up the start of the first worker.
            from service.offline.tables import show_result

            if outcome.result:
                show_result(console, outcome.result, outcome.path)
            else:
                failed = True
                message = f"{outcome.path}: {outcome.fault}"
                errors.print(message, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if failed:
        raise typer.Exit(1)
