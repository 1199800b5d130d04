"""The commands that train models."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from service.cli.extras import needs_extra
from service.cli.node import Config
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


class Method(StrEnum):
    CNN = "cnn"
    XGBOOST = "xgboost"


class Modality(StrEnum):
    CT = "CT"
    MR = "MR"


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


@app.command()
def body_stats(
    folder: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="DICOM studies, in any layout.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="By default body-stats-MODALITY-METHOD."),
    ] = None,
    cache: Annotated[
        Path,
        typer.Option(metavar="DIR", file_okay=False, help="Prepared scans. Runs can share it."),
    ] = Path("body-stats-cache"),
    method: Annotated[Method, typer.Option(help="The paper's network or baseline.")] = Method.CNN,
    modality: Annotated[Modality, typer.Option(case_sensitive=False)] = Modality.CT,
    name: Annotated[str, typer.Option(help="Results name the model so.")] = "site-body-stats",
    licence: Annotated[str, typer.Option(help="Shown on import.")] = "The training site's own",
    spacing_mm: Annotated[float | None, typer.Option(help="By default 2.")] = None,
    shape: Annotated[
        tuple[int, int, int] | None,
        typer.Option(metavar="X Y Z", help="In voxels. By default 240 240 240; MR 210 210 150."),
    ] = None,
    narrow: Annotated[bool, typer.Option("--narrow", help="Half the channels.")] = False,
    epochs: Annotated[int | None, typer.Option(help="By default 40.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="By default 16.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="By default 0.0005.")] = None,
    workers: Annotated[
        int | None, typer.Option(help="Processes that prepare and load scans. By default 2.")
    ] = None,
    config: Config = None,
) -> None:
    """Train the first paper's model on this site's own studies. The same command resumes."""
    from service.logs import configure_logging
    from service.settings import load_settings

    with needs_extra("train"):
        from service.training.run import Run, train

    settings = load_settings(config, workers=workers)
    configure_logging(settings.log_level, settings.log_format)
    run = Run.of(
        source=folder.resolve(),
        method=method.value,
        name=name,
        licence=licence,
        modality=modality.value,
        shape=shape,
        spacing_mm=spacing_mm,
        narrow=narrow,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
    )
    out = out or Path(f"body-stats-{modality.lower()}-{method}")
    train(run, out, cache.resolve(), settings, partial(print, flush=True))
