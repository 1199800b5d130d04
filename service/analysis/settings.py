"""The settings that shape a result."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from dicom_sr.results import MuscularFat
from service.analysis.cut_offs import CutOffs
from service.analysis.selection import SelectionRules


class AnalysisSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    all_slices: bool = False
    muscular_fat: MuscularFat = MuscularFat.APART
    cut_offs: CutOffs | None = None
    sr_title: Literal["private", "standard"] = "private"
    selection: SelectionRules = SelectionRules()
