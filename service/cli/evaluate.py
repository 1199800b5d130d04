"""The commands that measure models."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from service.cli.extras import needs_extra
from service.cli.node import Config
from service.cli.train import Corpus, Data, check_data
from service.errors import HabitusError

app = typer.Typer(help="Measure models against the truth.", no_args_is_help=True)

Out = Annotated[
    Path, typer.Option(metavar="DIR", file_okay=False, help="Gets the figures and plots.")
]
Folder = Annotated[Path, typer.Argument(exists=True, file_okay=False)]


class Part(StrEnum):
    REAL = "real"
    MAPS = "maps"
    WEIGHT = "weight"
    PROXIES = "proxies"
    KERNEL = "kernel"
    NOISE = "noise"
    LEVELS = "levels"


def _show(rows: Iterable[Mapping[str, str | float]]) -> None:
    for row in rows:
        output, cohort, *figures = row.items()
        print(f"{output[1]} ({cohort[1]})")
        texts = (f"{k} {v:.3g}" if isinstance(v, float) else f"{k} {v}" for k, v in figures)
        print("    " + ", ".join(texts))


@app.command()
def builtin(
    data: Data,
    corpus: Corpus,
    out: Out,
    weights: Annotated[
        Path | None,
        typer.Option(metavar="DIR", exists=True, help="Retrained weights, instead of the shipped."),
    ] = None,
    only: Annotated[list[Part] | None, typer.Option(help="May be repeated.")] = None,
) -> None:
    """Reproduce the figures of the built-in models' card."""
    with needs_extra("train"):
        from models.builtin.bundle import WEIGHTS
        from service.evaluation.builtin import Evaluation
        from service.evaluation.corpus import read_corpus
        from service.evaluation.folder import write_evaluation

    check_data(data)
    evaluation = Evaluation(data, read_corpus(corpus), weights or WEIGHTS, out, print)
    observations = []
    for part in only or Part:
        print(f"Measuring: {part}", flush=True)
        observations += getattr(evaluation, part)()
        figures = write_evaluation(observations, out)
    _show(figures)


@app.command()
def labelled(
    folder: Folder,
    out: Out,
    dilate_skin: Annotated[
        bool, typer.Option("--dilate-skin", help="For masks whose SAT includes the skin.")
    ] = False,
    config: Config = None,
) -> None:
    """Score the active models on FOLDER: DICOM series, and their truth in labels.csv."""
    from rich.progress import track

    from service.logs import configure_logging
    from service.settings import load_settings

    with needs_extra("train"):
        from service.evaluation.corpus import read_series
        from service.evaluation.folder import write_evaluation
        from service.evaluation.labelled import read_truths, score_series

    settings = load_settings(config)
    configure_logging(settings.log_level, settings.log_format)
    truths, series = read_truths(folder / "labels.csv"), read_series(folder)
    if absent := [one.series_uid for one in truths if one.series_uid not in series]:
        raise HabitusError(
            f"{len(absent)} labelled series are not in {folder}: {absent[0]!r} first"
        )
    observations = [
        observation
        for one in track(truths, "Scoring", transient=True)
        for observation in score_series(
            one, series[one.series_uid], folder, settings.analysis, dilate_skin
        )
    ]
    if not observations:
        raise HabitusError(f"{folder / 'labels.csv'} holds no label")
    _show(write_evaluation(observations, out))


@app.command()
def compare(first: Folder, second: Folder) -> None:
    """Test whether two evaluations of the same cases differ. Negative favours FIRST."""
    from dataclasses import asdict

    with needs_extra("train"):
        from models.training import observations
        from service.evaluation.folder import read_observations

    found = observations.compare(read_observations(first), read_observations(second))
    if not found:
        raise HabitusError("The two evaluations have no answered case in common")
    _show(map(asdict, found))
