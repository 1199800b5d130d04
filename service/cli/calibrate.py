"""The command that fits the active models to a site."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli.models import models_folder
from service.cli.node import Config
from service.errors import HabitusError


def calibrate(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", exists=True, help="Folders of past results, and audit folders."
        ),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the fit, and change nothing.")
    ] = False,
    config: Config = None,
) -> None:
    """Fit this site's own biases and intervals from its past results."""
    from service.analysis.study import builtin_models
    from service.training.calibration import fit_site, install
    from service.training.past import read_past

    rows, notes = read_past(paths)
    for note in notes:
        print(note)
    with models_folder(config) as root:
        fitted = fit_site(rows, root, builtin_models().ids["body"], print)
        if not fitted:
            raise HabitusError(
                "Nothing was calibrated: too few usable results come from the active models"
            )
        for one in [] if dry_run else fitted:
            install(root, one)
            print(f"{one.id.name} is now version {one.id.version}")
