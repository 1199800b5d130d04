"""The settings that shape a result. Reading them loads no DICOM library."""

import os
import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from dicom_sr.results import MuscularFat
from service.analysis.cut_offs import CutOffs
from service.imaging.limits import AXIAL_DEG


class SelectionRules(BaseModel):
    """Which series are analyzed. Thickness, tilt and derivation limit CT only.

    Descriptions are searched ignoring case, with each underscore read as a space.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    modalities: tuple[Literal["CT", "MR"], ...] = ("CT", "MR")
    min_slices: int = Field(default=1, ge=1)
    max_thickness_mm: float = Field(default=10.0, gt=0)
    max_tilt_deg: float = Field(default=35.0, ge=0, le=AXIAL_DEG)
    allow_derived: bool = True
    preferred_thickness_mm: float = Field(default=3.0, gt=0)
    include_description: str = ""
    exclude_description: str = (
        r"\b(locali[sz]er|scout|m(in)?ip|vnc|vue|z.?eff(ective)?|electron density"
        r"|iodine ?(map|density|overlay|no water|\(water)|water ?\(iodine)\b"
    )

    @field_validator("include_description", "exclude_description")
    @classmethod
    def _is_pattern(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern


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
