"""The built-in models, loaded together: the one door to them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from models.builtin.calibration import Calibration
from models.builtin.contrast import estimate_contrast
from models.builtin.domain import outside_domain, shows_trunk, trunk_slices
from models.builtin.kernel import estimate_kernel
from models.builtin.levels import SPAN_MM, Levels, find_levels
from models.builtin.noise import noise_hu
from models.builtin.patient import estimate_sex, estimate_weight
from models.builtin.position import Correction
from models.builtin.spine import straighten
from models.builtin.survey import Anatomy, Survey, survey
from models.builtin.tissue import TissueModel
from models.estimates import Estimate, ModelId
from models.runtime import Network, digest
from models.scan import Scan
from models.vertebrae import coverage

WEIGHTS = Path(__file__).parent / "weights"

# The files that each model's output depends on.
_FILES = {
    "tissue": ("tissue.onnx",),
    "body": ("tissue.onnx", "body.onnx", "position.json", "calibration.json"),
    "levels": ("tissue.onnx", "body.onnx", "position.json", "spine.onnx"),
    "kernel": ("kernel.onnx",),
}
# The model behind each estimate that needs an adult's trunk.
_OF_THE_TRUNK = {
    "weight": "body",
    "sex": "body",
    "coverage": "body",
    "contrast": "tissue",
    "noise": "tissue",
}


@dataclass(frozen=True)
class Examination:
    """Estimates by check name. `outside` says why the scan is no adult trunk, if it is not."""

    estimates: Mapping[str, Estimate]
    survey: Survey
    outside: str | None


class BuiltinModels:
    """Load one per process."""

    def __init__(self, weights: Path = WEIGHTS) -> None:
        self.tissue = TissueModel(weights / "tissue.onnx")
        self.body = Network(weights / "body.onnx", side_by_side=True)
        self.spine = Network(weights / "spine.onnx")
        self.kernel = Network(weights / "kernel.onnx")
        self.correction = Correction(**json.loads((weights / "position.json").read_bytes()))
        self.calibration = Calibration.read(weights / "calibration.json")
        self.ids = {
            name: ModelId(f"habitus-{name}", digest(*(weights / file for file in files)))
            for name, files in _FILES.items()
        }

    def anatomy(self, scan: Scan) -> Anatomy:
        return survey(scan, self.tissue, self.body, self.correction).anatomy

    def examine(self, scan: Scan) -> Examination:
        """Everything that the pixels say. No header value comes in."""
        seen = survey(scan, self.tissue, self.body, self.correction)
        outside = outside_domain(seen)
        if outside:
            estimates = dict.fromkeys(_OF_THE_TRUNK, Estimate(doubt=outside))
        else:
            estimates = {
                name: replace(estimate, model=self.ids[_OF_THE_TRUNK[name]])
                for name, estimate in self._trunk_estimates(scan, seen).items()
            }
        if shows_trunk(seen):
            estimates["kernel"] = replace(
                estimate_kernel(scan, self.kernel), model=self.ids["kernel"]
            )
        else:
            estimates["kernel"] = Estimate(doubt="The kernel is only estimated on a human trunk")
        return Examination(estimates, seen, outside)

    def _trunk_estimates(self, scan: Scan, seen: Survey) -> dict[str, Estimate]:
        anatomy = seen.anatomy
        noise = noise_hu(scan, seen, trunk_slices(anatomy))
        return {
            "weight": estimate_weight(anatomy, self.calibration.weight),
            "sex": estimate_sex(anatomy, self.calibration.sex),
            "coverage": Estimate("-".join(coverage(*anatomy.positions.position_mm[[0, -1]]))),
            "contrast": estimate_contrast(seen),
            "noise": Estimate(noise, doubt=None if noise else "Too little muscle and fat in view"),
        }

    def levels(self, scan: Scan, anatomy: Anatomy) -> Levels:
        """The vertebrae around the lumbar spine. Empty if none can be made out."""
        spine = straighten(scan, anatomy, *anatomy.positions.z_at(np.array(SPAN_MM)))
        return Levels() if spine is None else find_levels(spine, self.spine, anatomy.positions)
