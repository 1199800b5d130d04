"""A site's calibration of the built-in weight estimate: one small file in the models folder."""

import hashlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Literal

from models.estimates import Estimate, ModelId
from models.published.description import Evidence, Record
from models.published.errors import reading
from models.published.store import read_json
from models.published.targets import View, levels_of, view_of

NAME = "weight-calibration"
FORMAT = 1


class SiteWeight(Record):
    """`errors` are in log(kg), and hold for the model `base` alone.

    A view without a row keeps the built-in estimate and interval.
    """

    format: Literal[1] = 1
    base: ModelId
    errors: dict[View, Evidence]

    @property
    def id(self) -> ModelId:
        content = self.model_dump_json(exclude_defaults=True)
        return ModelId(self.base.name, hashlib.sha256(content.encode()).hexdigest()[:12])

    def applied(self, weight: Estimate, coverage: Estimate) -> Estimate:
        row = self.errors.get(view_of(levels_of(coverage.value)))
        if row is None or weight.value is None:
            return weight
        kg, spread = float(weight.value) / math.exp(row.bias), math.exp(row.margin)
        return replace(weight, value=kg, low=kg / spread, high=kg * spread)


def in_words(row: Evidence) -> str:
    return f"bias {math.expm1(row.bias):+.1%}, interval times or over {math.exp(row.margin):.2f}"


def read(root: Path) -> SiteWeight | None:
    path = root / f"{NAME}.json"
    with reading(path):
        if (content := read_json(path, FORMAT)) is None:
            return None
        return SiteWeight.model_validate(content)
