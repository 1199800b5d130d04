"""Import a model: convert it, check it, and only then make it the active one. Needs torch."""

from collections.abc import Callable, Sequence
from pathlib import Path

from models.published import import_body_stats, import_tissue, import_vertebrae, int8, store
from models.published.description import Description
from models.published.errors import ModelError
from models.published.voxels import Slices
from models.scan import Scan

_TILE_STEP = 0.5

# The user's own series on which to try int8, for the model that was found.
Trials = Callable[[Description], Sequence[Scan | Slices]]


def import_model(
    kind: str,
    path: Path,
    root: Path,
    *,
    mirror: bool = True,
    tile_step: float = _TILE_STEP,
    int8_trials: Trials | None = None,
) -> Description:
    """`mirror` and `tile_step` apply to an nnU-Net tissue model."""
    if not path.exists():
        raise ModelError(f"{path} does not exist")
    is_onnx = kind == "tissue" and path.suffix == ".onnx"
    if not (is_onnx or path.is_dir()):
        raise ModelError(f"{path} is a file. Name the model's folder, which holds all its folds")
    if (kind != "tissue" or is_onnx) and (not mirror or tile_step != _TILE_STEP):
        raise ModelError("--no-mirror and --tile-step apply only to an nnU-Net tissue folder")
    with store.staging(root) as staged:
        description: Description
        if kind == "body-stats":
            description = import_body_stats.convert(path, staged)
        elif kind == "vertebrae":
            description = import_vertebrae.convert(path, staged)
        elif is_onnx:
            description = import_tissue.from_onnx(path, staged)
        else:
            description = import_tissue.from_nnunet(path, staged, mirror, tile_step)
        if int8_trials:
            scans = int8_trials(description)
            description = int8.quantise(description, store.staged_files(staged), scans)
        return store.install(root, description, staged)
