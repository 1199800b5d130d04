"""Convert a folder of the first paper's Lightning checkpoints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from models.published import checkpoint, resnet
from models.published.description import (
    BodyStatsDescription,
    ErrorTables,
    Intensity,
    Millimetres,
    Name,
    Record,
)
from models.published.errors import ModelError, reading
from models.published.graph import Graph
from models.published.paper_errors import paper_errors
from models.published.store import fold_file
from models.published.targets import (
    CT_ONLY,
    FOLDS,
    OUTPUTS,
    SHAPES,
    TRAINING_NAMES,
    Modality,
    Target,
)
from models.regions import Image

CARD = "habitus.json"
_LICENCE = (
    "TotalSegmentator's licence for its body-stats weights: free for non-commercial use, "
    "and commercial use needs a licence from its authors"
)
_TARGETS = {name: target for target, name in TRAINING_NAMES.items()}


class Card(Record):
    """`CARD`, beside the folds, tells a site's own model from the released one."""

    name: Name
    licence: str
    modality: Modality
    spacing_mm: Millimetres = 2.0
    errors: ErrorTables


def _checkpoint_file(folder: Path, fold: int) -> Path:
    within = folder / f"version_{fold}" / "checkpoints"
    found = sorted(within.glob("epoch*.ckpt")) or sorted(within.glob("last.ckpt"))
    if len(found) != 1:
        raise ModelError(
            f"{within} holds {len(found)} checkpoints. A body-stats folder has version_0 to "
            f"version_{FOLDS - 1}, each with one checkpoints/epoch*.ckpt or last.ckpt"
        )
    return found[0]


def _outputs(settings: Mapping[str, Any], count: int) -> tuple[Target, ...]:
    if names := settings.get("reg_target_names"):
        if unknown := [name for name in names if name not in _TARGETS]:
            raise ValueError(f"the output {unknown[0]} is unknown")
        return tuple(_TARGETS[name] for name in names)
    for outputs in OUTPUTS.values():
        if len(outputs) == count:
            return outputs
    raise KeyError("reg_target_names")


def _card(folder: Path, outputs: tuple[Target, ...]) -> Card:
    if (folder / CARD).exists():
        with reading(folder / CARD):
            return Card.model_validate_json((folder / CARD).read_bytes())
    is_mr = Target.MR_SEQUENCE in outputs
    if is_mr == any(target in outputs for target in CT_ONLY):
        raise ModelError(f"The outputs in {folder} do not tell CT from MR, and it has no {CARD}")
    modality: Modality = "MR" if is_mr else "CT"
    return Card(
        name=f"totalsegmentator-body-stats-{modality.lower()}",
        licence=_LICENCE,
        modality=modality,
        errors=paper_errors(modality),
    )


def _intensity(settings: Mapping[str, Any]) -> Intensity:
    def number(name: str) -> float:
        return float(np.asarray(settings[name], np.float32).item())

    clip = (number("clip_low"), number("clip_high")) if settings.get("clip") else None
    if not settings.get("normalize", True):
        return Intensity(clip=clip)
    if settings.get("norm_global"):
        return Intensity(clip=clip, mean=number("global_mean"), std=number("global_std"))
    nonzero = settings.get("norm_channel_wise", True) and settings.get("norm_ignore_zero")
    return Intensity(clip=clip, per_scan="nonzero" if nonzero else "all")


def _standardisation(settings: Mapping[str, Any], count: int) -> tuple[Image, Image]:
    stored = settings.get("reg_target_normalize")
    mean, std = (
        np.broadcast_to(np.asarray(settings[name] if stored else plain, np.float32), count)
        for name, plain in (("reg_target_mean", 0), ("reg_target_std", 1))
    )
    if not np.isfinite([mean, std]).all():
        raise ValueError("reg_target_mean or reg_target_std is not finite")
    return mean, std


def _refuse_variants(path: Path, settings: Mapping[str, Any]) -> None:
    variants = {
        "model": settings["model"] not in resnet.WIDTHS,
        "dim": settings["dim"] != 3,
        "daug_scale_itensity": settings.get("daug_scale_itensity"),
        "loss": settings.get("loss") == "bce",
    }
    for name, refused in variants.items():
        if refused:
            raise ModelError(f"{path}: {name} = {settings[name]} is not implemented")


def convert(folder: Path, staged: Path) -> BodyStatsDescription:
    inner = sorted(one.parent.name for one in folder.glob("*/version_0"))
    if inner and not (folder / "version_0").exists():
        raise ModelError(f"{folder} is a folder of models. Import each: {', '.join(inner)}")
    paths = [_checkpoint_file(folder, fold) for fold in range(FOLDS)]
    for fold, path in enumerate(paths):
        content = checkpoint.load(path)
        with reading(path):
            settings = content["hyper_parameters"]
            _refuse_variants(path, settings)
            weights = checkpoint.arrays(content["state_dict"], "backbone.")
            outputs = _outputs(settings, len(weights["fc.1.bias"]))
            card = _card(folder, outputs)
            shape: Any = tuple(settings.get("crop_size") or SHAPES[card.modality])
            graph = Graph(weights)
            stride = int(settings.get("resnet3d_stride", 2))
            resnet.trace(
                graph, settings["model"], stride, *_standardisation(settings, len(outputs))
            )
            # The first fold says how scans are prepared for all five, as in TotalSegmentator.
            if fold == 0:
                first = BodyStatsDescription(
                    kind="body-stats",
                    **dict(card),
                    intensity=_intensity(settings),
                    shape=shape,
                    outputs=outputs,
                )
            if (outputs, shape) != (first.outputs, first.shape):
                raise ModelError(f"{path} has other outputs or another crop_size than {paths[0]}")
            graph.check_all_used()
        graph.save(fold_file(staged, fold), (1, 1, *first.shape), (1, len(outputs)))
    return first
