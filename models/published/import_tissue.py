"""Convert a muscle and fat model: an nnU-Net 2D folder, or an ONNX file with a description."""

import json
import re
from pathlib import Path

import numpy as np
import onnx

from models.published import nnunet_folder
from models.published.description import TissueDescription, TissueName
from models.published.errors import ModelError, reading
from models.published.store import fold_file
from models.runtime import Network

_SECOND_PAPER = ("Dataset004_CTAbdomen", "nnUNetResEncUNetXLPlans")
_ITS_LICENCE = "CC BY-NC 4.0: non-commercial use only, with credit to its authors"
_FAT = "(fat|adipose(tissue)?)"
_TISSUES: dict[TissueName, str] = {
    "muscle": "(skeletal)?muscles?|sm",
    "sat": f"sat|sfat|subcutaneous{_FAT}",
    "vat": f"vat|vfat|(visceral|torso){_FAT}",
    "muscular_fat": f"imat|mfat|(muscle|(inter|intra)?muscular){_FAT}",
}


def _tissue(label: str) -> TissueName | None:
    letters = re.sub("[^a-z]", "", label.lower())
    return next((name for name, words in _TISSUES.items() if re.fullmatch(words, letters)), None)


def from_nnunet(folder: Path, staged: Path, mirror: bool, tile_step: float) -> TissueDescription:
    trained = nnunet_folder.convert(folder, staged, dimensions=2, mirror=mirror)
    if trained.axes[0] != 0:
        raise ModelError(f"{folder} was not trained on axial slices")
    labels = tuple(map(_tissue, trained.labels))
    if not any(labels):
        raise ModelError(
            f"The labels in {folder} are {', '.join(trained.labels)}. "
            f"In dataset.json, name at least one of them {', '.join(_TISSUES)}"
        )
    released = (trained.dataset, trained.plans) == _SECOND_PAPER
    with reading(trained.plans_file):
        return TissueDescription(
            kind="tissue",
            name="duke-muscle-and-fat" if released else trained.name,
            licence=_ITS_LICENCE if released else trained.licence,
            intensity=trained.intensity,
            patch=trained.patch,
            batch=trained.batch,
            tile_step=tile_step,
            mirror=trained.mirror,
            spacing_mm=trained.spacing_mm,
            orientation="RAS" if trained.reorients else "LPS",
            transpose=trained.axes[1] == 2,
            labels=labels,
        )


def from_onnx(path: Path, staged: Path) -> TissueDescription:
    """The description is the JSON file of the same name."""
    card = path.with_suffix(".json")
    with reading(card):
        fixed = {"kind": "tissue", "graph": "foreign", "batch": 1}
        description = TissueDescription.model_validate(json.loads(card.read_bytes()) | fixed)
    try:
        model = onnx.load(path)
    except Exception as error:  # protobuf and onnx have no common base error
        raise ModelError(f"{path} cannot be read as ONNX: {error}") from None
    takes, gives = (
        (1, count, *description.patch) for count in (description.channels, len(description.labels))
    )
    onnx.save(model, fold_file(staged, 0))
    try:
        scores = Network(fold_file(staged, 0))(np.zeros(takes, np.float32))
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise ModelError(f"{path} does not run on one input of shape {takes}: {cause}") from None
    if scores.shape != gives:
        raise ModelError(f"{path} gives the shape {scores.shape}, but {card.name} implies {gives}")
    return description
