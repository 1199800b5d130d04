"""The settings that shape a result."""

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from dicom_sr.results import MuscularFat
from service.analysis.cut_offs import CutOffs
from service.analysis.rules import SelectionRules


class AnalysisSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    all_slices: bool = False
    muscular_fat: MuscularFat = MuscularFat.APART
    cut_offs: CutOffs | None = None
    sr_title: Literal["private", "standard"] = "private"
    selection: SelectionRules = SelectionRules()
    # Where the models are is no part of a result's identity. Their versions are, in the result.
    models_dir: Path | None = Field(default=None, exclude=True)

    @property
    def models_folder(self) -> Path:
        """Found on the machine that runs the analysis, so that a cluster's workers may differ."""
        folder = self.models_dir or os.environ.get("HABITUS_MODELS_DIR") or "~/.habitus/models"
        return Path(folder).expanduser()
