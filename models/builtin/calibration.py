"""The small fits on top of the body network, stored as JSON beside the weights."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from models.builtin.patient import SexFit, View, WeightFit


@dataclass(frozen=True)
class Calibration:
    weight: WeightFit
    sex: SexFit

    @classmethod
    def read(cls, path: Path) -> "Calibration":
        fits = json.loads(path.read_bytes())
        spread = {View(view): value for view, value in fits["weight"].pop("spread").items()}
        return cls(WeightFit(**fits["weight"], spread=spread), SexFit(**fits["sex"]))

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")
