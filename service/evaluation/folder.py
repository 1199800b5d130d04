"""An evaluation's folder: every observation, the figures, and the plots."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from models.training.observations import Observation, grouped, summarise
from models.training.plots import plot_agreement
from service.errors import HabitusError
from service.logs import describe

_OBSERVATIONS = TypeAdapter(list[Observation])

Row = Mapping[str, str | float]


def write_evaluation(observations: Sequence[Observation], folder: Path) -> list[Row]:
    """Returns the figures, one row for each output and cohort."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "observations.json").write_bytes(_OBSERVATIONS.dump_json([*observations], indent=1))
    rows: list[Row] = []
    for (output, cohort), group in grouped(observations).items():
        figures = summarise(group)
        rows.append({"output": output, "cohort": cohort, **figures})
        if "r2" in figures:
            name = re.sub(r"\W+", "-", f"{output} {cohort}".lower()).strip("-")
            answered = [one for one in group if one.estimate is not None]
            plot_agreement(answered, folder / f"{name}.png")
    (folder / "figures.json").write_text(json.dumps(rows, indent=1) + "\n", encoding="utf-8")
    return rows


def read_observations(folder: Path) -> list[Observation]:
    path = folder / "observations.json"
    try:
        return _OBSERVATIONS.validate_json(path.read_bytes())
    except OSError as error:
        raise HabitusError(f"Cannot read {path}: {describe(error)}") from None
    except ValidationError:
        raise HabitusError(f"{path} was not written by `habitus evaluate`") from None
