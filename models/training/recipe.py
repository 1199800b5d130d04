"""The recipe for every built-in model, from the public data to the files in the package."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from models.builtin.bundle import BuiltinModels
from models.builtin.kernel import FEATURES
from models.builtin.position import Correction
from models.builtin.spine import BANDS, COLUMNS, SIDES, straighten
from models.builtin.survey import survey
from models.builtin.tissue import TissueModel
from models.grid import OUTLINE_SHAPE
from models.regions import Region
from models.training import body, calibrate, kernel, spine, tables, tissue
from models.training.corpus import Series
from models.training.networks import BodyNet, Report, SpineNet, UNet, export, fit
from models.training.saros import Case, read_cases
from models.training.self_labels import label_corpus
from models.training.tissue_samples import Sampler

# Steps and peak learning rates.
_PAINTED, _MIXED = (4000, 4e-3), (4000, 2.5e-3)
_BODY = (14000, 3e-3)
_SPINE = (2500, 4e-3)
_SPINE_MARGIN_MM = 50.0


@dataclass(frozen=True)
class Recipe:
    """`data` holds `saros/` and `tables/`. Each stage reads and writes models in `weights`.

    Checkpoints go to `work`, so that an interrupted stage resumes. `effort` scales every stage's
    steps; the shipped weights used 1.
    """

    data: Path
    corpus: Sequence[Series]
    weights: Path
    work: Path
    report: Report
    effort: float = 1.0

    @cached_property
    def cases(self) -> list[Case]:
        return list(read_cases(self.data / "saros"))

    def _fit(
        self,
        name: str,
        network: torch.nn.Module,
        losses: Iterable[torch.Tensor],
        schedule: tuple[int, float],
    ) -> None:
        steps = max(round(schedule[0] * self.effort), 1)
        fit(network, iter(losses), steps, schedule[1], self.work / f"{name}.pt", self.report)

    def tissue(self) -> None:
        """Learn from paintings, label the real slices, then learn from both."""
        torch.manual_seed(0)
        network = UNet(len(Region))
        example, free = torch.zeros(1, 1, 64, 64), {2: "rows", 3: "columns"}
        cases = [case for case in self.cases if not case.held_out]
        sampler = Sampler(cases, [], np.random.default_rng(0))
        self._fit("painted", network, tissue.losses(network, sampler.draw), _PAINTED)
        export(network, example, free, self.work / "painted.onnx")
        real = list(label_corpus(TissueModel(self.work / "painted.onnx"), self.corpus))
        sampler = Sampler(cases, real, np.random.default_rng(1))
        self._fit("tissue", network, tissue.losses(network, sampler.draw), _MIXED)
        export(network, example, free, self.weights / "tissue.onnx")

    def body(self) -> None:
        torch.manual_seed(0)
        centres = tables.read_centres(self.data)
        subjects = [
            body.subject(case, centres.get(case.id, {}))
            for case in self.cases
            if not (case.held_out or case.calibrates) and body.upright(case)
        ]
        network = BodyNet()
        self._fit("body", network, body.losses(network, subjects, np.random.default_rng(0)), _BODY)
        export(
            network, torch.zeros(2, 8, *OUTLINE_SHAPE), {0: "slices"}, self.weights / "body.onnx"
        )

    def spine(self) -> None:
        """The spine network, and the body position's correction, from the same labels."""
        torch.manual_seed(0)
        models, labels = BuiltinModels(self.weights), spine.model_labelled()
        spines, positions = [], []
        for series in self.corpus:
            if (centres := labels.get(series.uid)) and not series.held_out:
                scan, z_mm = series.open(), centres.z_mm.values()
                anatomy = survey(scan, models.tissue, models.body, Correction()).anatomy
                positions.append((anatomy, centres))
                span_mm = min(z_mm) - _SPINE_MARGIN_MM, max(z_mm) + _SPINE_MARGIN_MM
                if found := straighten(scan, anatomy, *span_mm):
                    spines.append(spine.LabelledSpine.from_centres(found, centres))
        correction = json.dumps(asdict(spine.fit_correction(positions)))
        (self.weights / "position.json").write_text(correction + "\n", encoding="utf-8")
        network = SpineNet(BANDS)
        self._fit("spine", network, spine.losses(network, spines, np.random.default_rng(0)), _SPINE)
        example = torch.zeros(1, BANDS + SIDES, 80, COLUMNS)
        export(network, example, {2: "z"}, self.weights / "spine.onnx")

    def kernel(self) -> None:
        examples = list(kernel.examples([one for one in self.corpus if not one.held_out]))
        network = kernel.train(examples)
        export(network, torch.zeros(2, FEATURES), {0: "slices"}, self.weights / "kernel.onnx")

    def calibration(self) -> None:
        read = BuiltinModels(self.weights).anatomy
        fitted = calibrate.fit(self.cases, tables.weights_kg(self.data), self.corpus, read)
        fitted.write(self.weights / "calibration.json")
