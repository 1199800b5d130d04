"""The commands that train models."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from service.cli.extras import needs_extra
from service.errors import HabitusError

app = typer.Typer(help="Train models.", no_args_is_help=True)

Data = Annotated[
    Path, typer.Option(metavar="DIR", help="Holds saros/ and tables/; see the model card.")
]
Corpus = Annotated[Path, typer.Option(metavar="DIR", exists=True, help="Real CT, as DICOM.")]


class Stage(StrEnum):
    """Each stage uses the models of the ones before it."""

    TISSUE = "tissue"
    BODY = "body"
    SPINE = "spine"
    KERNEL = "kernel"
    CALIBRATION = "calibration"


def check_data(data: Path) -> None:
    for part in ("saros/cases.csv", "saros/cases", "tables"):
        if not (data / part).exists():
            raise HabitusError(f"{data} has no {part}; the model card gives the layout")


@app.command()
def builtin(
    data: Data,
    corpus: Corpus,
    out: Annotated[
        Path, typer.Option(metavar="DIR", file_okay=False, help="Gets weights/ and checkpoints/.")
    ],
    only: Annotated[
        list[Stage] | None,
        typer.Option(help="May be repeated. The other models stay as they are shipped."),
    ] = None,
    effort: Annotated[float, typer.Option(min=0, help="Scales the number of steps.")] = 1.0,
) -> None:
    """Retrain the built-in models from public data. The same command resumes."""
    import shutil

    with needs_extra("train"):
        from models.builtin.bundle import WEIGHTS
        from models.training.recipe import Recipe
        from service.evaluation.corpus import read_corpus

    check_data(data)
    weights, checkpoints = out / "weights", out / "checkpoints"
    checkpoints.mkdir(parents=True, exist_ok=True)
    if not weights.exists():
        shutil.copytree(WEIGHTS, weights)
    report = partial(print, flush=True)
    recipe = Recipe(data, read_corpus(corpus), weights, checkpoints, report, effort)
    for stage in Stage:
        if not only or stage in only:
            report(f"Training: {stage}")
            getattr(recipe, stage)()
    report(f"The weights are in {weights}")
