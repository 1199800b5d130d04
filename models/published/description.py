"""What is stored about an imported model. Every later release must open what this one writes.

A new field needs a default. Any other change needs a new `format`, read beside the old one.
"""

import hashlib
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator

from models.estimates import ModelId
from models.published.targets import Modality, Target, View

FORMAT = 1
# 99 in 100 of a normal distribution lie within this many standard deviations.
Z_99 = 2.576
# The margin within which a class is sure.
SURE = 0.15

Size = Annotated[int, Field(ge=1, le=2048)]
Millimetres = Annotated[float, Field(ge=0.1, le=20)]
# The name is a long string in DICOM.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9 ._+-]{0,63}$")]
TissueName = Literal["muscle", "sat", "vat", "muscular_fat"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Intensity(Record):
    """Clip, then subtract `mean` and divide by `std`.

    With `per_scan`, the clipped scan's own mean and deviation are used, over all its voxels or
    over those that are not 0, which then stay 0.
    """

    clip: tuple[float, float] | None = None
    mean: float = 0.0
    std: PositiveFloat = 1.0
    per_scan: Literal["all", "nonzero"] | None = None


class Evidence(Record):
    """How far one output can be trusted, in the output's own unit.

    `bias` is subtracted first. For a number, `margin` holds 99 in 100 errors. A class is sure if
    every fold lies within `margin` of its code. Without `flags`, it never contradicts a header.
    """

    margin: PositiveFloat
    flags: bool
    bias: float = 0.0


# A view without a row of its own takes that of `View.ANY`. An output with neither has no interval.
ErrorTables = dict[Target, dict[View, Evidence]]


class Stored(Record):
    """`folds` holds the SHA-256 of each fold's ONNX file, and is filled in by the store.

    A `layers` graph is ours and also runs on CUDA; a `foreign` one came as ONNX.
    """

    format: Literal[1] = 1
    name: Name
    licence: str
    folds: tuple[Annotated[str, Field(pattern="^[0-9a-f]{64}$")], ...] = ()
    graph: Literal["layers", "foreign", "int8"] = "layers"
    intensity: Intensity

    @property
    def id(self) -> ModelId:
        """Fields at their defaults do not count, so a release that adds one keeps the version."""
        content = self.model_dump_json(exclude_defaults=True)
        return ModelId(self.name, hashlib.sha256(content.encode()).hexdigest()[:12])


class BodyStatsDescription(Stored):
    """Each fold maps [1, 1, *shape], in RAS, to `outputs` in their own units."""

    kind: Literal["body-stats"]
    modality: Modality
    spacing_mm: Millimetres
    shape: tuple[Size, Size, Size]
    outputs: tuple[Target, ...]
    errors: ErrorTables


class Tiled(Stored):
    """Each fold maps [batch, channels, *patch] to one score per class and pixel.

    `tile_step` is the share of a patch by which tiles advance. `mirror` lists the patch's axes
    along which mirrored copies are averaged.
    """

    patch: tuple[Size, ...]
    batch: Size = 1
    channels: Size = 1
    tile_step: float = Field(default=0.5, ge=0.1, le=1)
    mirror: tuple[Literal[0, 1, 2], ...] = ()

    @model_validator(mode="after")
    def _mirrors_own_axes(self) -> Self:
        if len(set(self.mirror)) < len(self.mirror) or max([0, *self.mirror]) >= len(self.patch):
            raise ValueError("mirror must list axes of the patch, once each")
        return self


class TissueDescription(Tiled):
    """`labels` gives each class's tissue. Without `spacing_mm`, a slice is resized to one patch.

    In `LPS`, rows run towards the back and columns towards the patient's left; `RAS` reverses both.
    """

    kind: Literal["tissue"]
    patch: tuple[Size, Size]
    spacing_mm: tuple[Millimetres, Millimetres] | None = None
    orientation: Literal["LPS", "RAS"] = "LPS"
    transpose: bool = False
    labels: tuple[TissueName | None, ...] = Field(min_length=2, max_length=255)

    @model_validator(mode="after")
    def _has_tissue(self) -> Self:
        if not any(self.labels):
            raise ValueError("no label is muscle, sat, vat or muscular_fat")
        return self


class VertebraeDescription(Tiled):
    """The network sees RAS as [z, y, x], transposed by `axes`. `labels` names its vertebrae."""

    kind: Literal["vertebrae"]
    patch: tuple[Size, Size, Size]
    spacing_mm: Millimetres
    axes: tuple[int, int, int]
    labels: tuple[str | None, ...] = Field(max_length=255)


Description = BodyStatsDescription | TissueDescription | VertebraeDescription
