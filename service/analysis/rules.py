"""The settings that say which series are analyzed. Reading them loads no DICOM library."""

import re
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from service.imaging.limits import AXIAL_DEG


class SelectionRules(BaseModel):
    """Thickness, tilt and derivation limit CT only.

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
