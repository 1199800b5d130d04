"""The settings that shape a trained network."""

from pydantic import Field, PositiveFloat, PositiveInt

from models.published.description import Millimetres, Record, Size
from models.published.targets import Modality


class Recipe(Record):
    """The defaults are the paper's. `shape` is in voxels: left-right, back-front, feet-head."""

    modality: Modality
    shape: tuple[Size, Size, Size]
    spacing_mm: Millimetres = 2.0
    narrow: bool = False
    epochs: PositiveInt = 40
    # Batch normalisation needs two.
    batch_size: int = Field(default=16, ge=2)
    learning_rate: PositiveFloat = 5e-4

    @property
    def model(self) -> str:
        return "resnet3d_10_w05" if self.narrow else "resnet3d_10"
