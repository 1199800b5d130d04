"""One training run, from a folder of studies to a model and its held-out errors."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import ValidationError

from models.published.description import Intensity, Name, Record
from models.published.errors import reading
from models.published.import_body_stats import Card
from models.published.targets import (
    CLASSES,
    ENDS,
    FOLDS,
    OF_THE_PATIENT,
    OUTPUTS,
    SHAPES,
)
from models.regions import Values
from models.training.body_stats import scoring
from models.training.body_stats.baseline import train_baseline
from models.training.body_stats.cohort import Cohort, Example, learnable
from models.training.body_stats.network import Training
from models.training.body_stats.recipe import Recipe
from models.training.body_stats.release import write_model
from models.training.body_stats.samples import ct_intensity
from models.training.evidence import losses
from service.errors import HabitusError
from service.evaluation.folder import write_evaluation
from service.logs import describe
from service.node import files
from service.settings import Settings
from service.training.archive import Archive
from service.workers import Workers

LEAST_PATIENTS = 4 * FOLDS

Report = Callable[[str], None]


class Run(Recipe):
    source: Path
    method: Literal["cnn", "xgboost"]
    name: Name
    licence: str

    @classmethod
    def of(cls, **options: Any) -> Self:
        """An option that is None takes the paper's value."""
        if (options["method"], options["modality"]) == ("xgboost", "MR"):
            raise HabitusError("The baseline needs a segmentation, and Habitus segments only CT")
        given = {name: value for name, value in options.items() if value is not None}
        try:
            return cls.model_validate({"shape": SHAPES[options["modality"]]} | given)
        except ValidationError as error:
            fault = error.errors()[0]
            option = str(fault["loc"][0]).replace("_", "-")
            raise HabitusError(f"--{option}: {fault['msg']}") from None


class _Plan(Record):
    """Fixed when a run starts, so that it resumes on the same folds though the archive grows."""

    run: Run
    examples: list[Example]


def _examples(run: Run, cache: Path, settings: Settings, report: Report) -> list[Example]:
    rules = settings.analysis.selection.model_copy(update={"modalities": (run.modality,)})
    with Workers(
        settings.workers,
        timeout_seconds=settings.worker_timeout_seconds,
        memory_mb=settings.worker_memory_mb,
    ) as workers:
        archive = Archive(
            run.source, cache, rules, run.spacing_mm, workers, settings.workers, report
        )
        return archive.examples()


def _cohort(run: Run, out: Path, cache: Path, settings: Settings, report: Report) -> Cohort:
    path = out / "run.json"
    if path.exists():
        with reading(path):
            plan = _Plan.model_validate_json(path.read_bytes())
        if changed := [name for name, value in run if value != getattr(plan.run, name)]:
            raise HabitusError(f"{out} holds a run with another {changed[0]}; use another --out")
        if not all(one.volume.exists() for one in plan.examples):
            raise HabitusError(f"The cache of the run in {out} is gone; use another --out")
    elif out.exists() and any(out.iterdir()) and not cache.is_relative_to(out.resolve()):
        raise HabitusError(f"{out} is not empty and holds no training run; use another --out")
    else:
        plan = _Plan(run=run, examples=_examples(run, cache, settings, report))
    patients = len({one.patient for one in plan.examples})
    if patients < LEAST_PATIENTS:
        raise HabitusError(
            f"{patients} patients can be trained on, and {LEAST_PATIENTS} are needed"
        )
    wanted = OUTPUTS[run.modality] if run.method == "cnn" else OF_THE_PATIENT
    targets = learnable(plan.examples, wanted)
    if not set(targets) & set(OF_THE_PATIENT):
        raise HabitusError("The headers give nearly everyone the same weight, height, age and sex")
    files.make_folder(out)
    files.write(path, plan.model_dump_json().encode())
    report(f"Training on {len(plan.examples)} examinations of {patients} patients")
    if unlearnable := [target for target in wanted if target not in targets]:
        report(f"Too few labels that differ: {', '.join(unlearnable)}")
    return Cohort(plan.examples, targets)


def _evaluate(
    run: Run, cohort: Cohort, estimates: Values, out: Path, report: Report
) -> list[scoring.Scored]:
    scored = scoring.score(cohort, estimates)
    seen = [each for one in scored for each in scoring.observations(cohort, one, run.modality)]
    write_evaluation(seen, out)
    for one in scored:
        own, guess = (loss.mean() for loss in losses(one.target, one.truth, one.estimate))
        measure = "share wrong" if one.target in CLASSES else "mean absolute error"
        verdict = "" if one.proven else ", not shown to be better"
        report(f"{one.target}: {measure} {own:.3g} out of fold; guessing {guess:.3g}{verdict}")
    return scored


def _train_network(run: Run, cohort: Cohort, out: Path, loaders: int, report: Report) -> None:
    # MR is standardised scan by scan, before it is cached.
    intensity = ct_intensity(cohort.examples) if run.modality == "CT" else Intensity()
    training = Training(cohort, run, intensity, out / "state", report, loaders)
    folds = [training.fold(fold) for fold in range(FOLDS)]
    estimates = np.empty_like(cohort.labels)
    for fold, trained in enumerate(folds):
        estimates[cohort.folds == fold] = trained.held_out
    scored = _evaluate(run, cohort, estimates, out, report)
    outputs = scoring.useful_outputs(scored)
    if not outputs:
        raise HabitusError("No output beats guessing, so no model was written; use more studies")
    views = scoring.views_of(estimates, outputs)
    errors = {
        target: scoring.error_table(cohort, scored[column], views)
        for target, column in outputs.items()
        if target not in ENDS
    }
    card = Card(**run.model_dump(include=set(Card.model_fields)), errors=errors)
    write_model(out, card, run, intensity, folds, outputs)
    report(f"The model estimates: {', '.join(outputs)}")
    report(f"To use it: habitus models import body-stats {out}")


def train(run: Run, out: Path, cache: Path, settings: Settings, report: Report) -> None:
    try:
        cohort = _cohort(run, out, cache, settings, report)
        if run.method == "cnn":
            # A GPU waits for its volumes. A CPU spends its time in the network.
            loaders = settings.workers if torch.cuda.is_available() else 0
            _train_network(run, cohort, out, loaders, report)
        else:
            _evaluate(run, cohort, train_baseline(cohort, out / "trees"), out, report)
    except torch.OutOfMemoryError:
        raise HabitusError("The GPU is out of memory; try a smaller --batch-size") from None
    except OSError as error:
        raise HabitusError(f"Cannot use {error.filename or out}: {describe(error)}") from None
