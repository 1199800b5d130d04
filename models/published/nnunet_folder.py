"""Read a trained nnU-Net v2 folder: its plans, its labels and the checkpoint of each fold."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from models.published import checkpoint, unet
from models.published.description import Intensity
from models.published.errors import ModelError, reading
from models.published.graph import Graph
from models.published.store import fold_file

# The second paper's script takes the best checkpoint, and TotalSegmentator's the final one.
_CHECKPOINTS = {2: ("best", "final"), 3: ("final", "best")}
_RESIDUAL = {"PlainConvUNet": False, "ResidualEncoderUNet": True}


@dataclass(frozen=True)
class Trained:
    """`labels` names each class. `axes` is the plans' `transpose_forward`.

    The tuples are as the files give them, and are checked when they enter a description.
    """

    plans_file: Path
    dataset: str
    plans: str
    licence: str
    labels: tuple[str, ...]
    reorients: bool
    axes: Any
    spacing_mm: Any
    patch: Any
    batch: int
    mirror: Any
    intensity: Intensity

    @property
    def name(self) -> str:
        return re.sub(r"[^A-Za-z0-9._-]+", "-", f"nnunet-{self.dataset}")[:64]


def _only(value: object, *implemented: object, what: str) -> None:
    if value not in implemented:
        raise ModelError(f"The nnU-Net setting {what} = {value} is not implemented")


def _find(path: Path) -> Path:
    found = next(filter(None, (sorted(path.glob("*/" * n + "plans.json")) for n in range(3))), [])
    if len(found) != 1:
        raise ModelError(
            f"{path} holds {len(found)} nnU-Net models. "
            "Name the folder with plans.json, dataset.json and the fold_* folders"
        )
    return found[0].parent


def _checkpoint_files(folder: Path, dimensions: int) -> list[Path]:
    """`fold_all` counts only where it is alone, as in nnU-Net."""
    folds = sorted(folder.glob("fold_[0-9]*/")) or sorted(folder.glob("fold_all/"))
    if not folds:
        raise ModelError(f"{folder} has no fold_* folder")
    files = []
    for fold in folds:
        names = [f"checkpoint_{which}.pth" for which in _CHECKPOINTS[dimensions]]
        found = [fold / name for name in names if (fold / name).is_file()]
        if not found:
            raise ModelError(f"{fold} has neither {' nor '.join(names)}")
        files.append(found[0])
    return files


def _configuration(plans: Mapping[str, Any], name: str) -> dict[str, Any]:
    others = dict(plans)
    own = others.pop(name)
    return (
        {**_configuration(others, own["inherits_from"]), **own} if "inherits_from" in own else own
    )


def _architecture(plan: Mapping[str, Any]) -> unet.Architecture:
    if "architecture" not in plan:  # as in TotalSegmentator's released folders
        _only(plan["UNet_class_name"], *_RESIDUAL, what="UNet_class_name")
        depths = plan["n_conv_per_stage_encoder"]
        return unet.Architecture(
            residual=_RESIDUAL[plan["UNet_class_name"]],
            features=[
                min(plan["UNet_base_num_features"] * 2**stage, plan["unet_max_num_features"])
                for stage in range(len(depths))
            ],
            kernels=plan["conv_kernel_sizes"],
            strides=plan["pool_op_kernel_sizes"],
            depths=depths,
            decoder_depths=plan["n_conv_per_stage_decoder"],
        )
    network = plan["architecture"]["network_class_name"].rpartition(".")[2]
    _only(network, *_RESIDUAL, what="network_class_name")
    given = plan["architecture"]["arch_kwargs"]
    _only(given["norm_op"].rpartition(".")[2], "InstanceNorm2d", "InstanceNorm3d", what="norm_op")
    _only(given["nonlin"].rpartition(".")[2], "LeakyReLU", what="nonlin")
    _only(given.get("nonlin_first", False), False, what="nonlin_first")
    return unet.Architecture(
        residual=_RESIDUAL[network],
        features=given["features_per_stage"],
        kernels=given["kernel_sizes"],
        strides=given["strides"],
        depths=given["n_blocks_per_stage" if _RESIDUAL[network] else "n_conv_per_stage"],
        decoder_depths=given["n_conv_per_stage_decoder"],
        epsilon=float(given["norm_op_kwargs"].get("eps", 1e-5)),
        slope=float((given["nonlin_kwargs"] or {}).get("negative_slope", 0.01)),
    )


def _intensity(plans: Mapping[str, Any], plan: Mapping[str, Any]) -> Intensity:
    _only(len(plan["normalization_schemes"]), 1, what="number of channels")
    scheme = plan["normalization_schemes"][0]
    _only(scheme, "CTNormalization", "ZScoreNormalization", "NoNormalization", what="normalization")
    if scheme == "NoNormalization":
        return Intensity()
    if scheme == "ZScoreNormalization":
        _only(plan["use_mask_for_norm"][0], False, what="use_mask_for_norm")
        return Intensity(per_scan="all")
    seen = plans["foreground_intensity_properties_per_channel"]["0"]
    clip = seen["percentile_00_5"], seen["percentile_99_5"]
    return Intensity(clip=clip, mean=seen["mean"], std=seen["std"])


def _check_pipeline(plan: Mapping[str, Any], architecture: unet.Architecture) -> None:
    _only(plan.get("previous_stage"), None, what="previous_stage")
    _only(plan["preprocessor_name"], "DefaultPreprocessor", what="preprocessor_name")
    for what, order in (("resampling_fn_data", 3), ("resampling_fn_probabilities", 1)):
        _only(plan[what], "resample_data_or_seg_to_shape", what=what)
        _only(plan[f"{what}_kwargs"]["order"], order, what=f"{what}_kwargs.order")
    if np.mod(plan["patch_size"], np.prod(architecture.strides, axis=0)).any():
        raise ValueError("patch_size is not a multiple of the strides")


def _labels(dataset: Mapping[str, Any]) -> tuple[str, ...]:
    given = {name: value for name, value in dataset["labels"].items() if name != "ignore"}
    if any(isinstance(value, list) for value in given.values()):
        raise ModelError("nnU-Net's region-based labels are not implemented")
    names = {int(value): name for name, value in given.items()}
    return tuple(names[value] for value in range(len(names)))


def convert(path: Path, staged: Path, dimensions: int, mirror: bool) -> Trained:
    """Write each fold's graph. With `mirror`, scans are mirrored as in training."""
    folder = _find(path)
    plans_file, dataset_file = folder / "plans.json", folder / "dataset.json"
    with reading(dataset_file):
        dataset = json.loads(dataset_file.read_bytes())
        labels = _labels(dataset)
    for fold, file in enumerate(_checkpoint_files(folder, dimensions)):
        content = checkpoint.load(file)
        with reading(file):
            configuration = content["init_args"]["configuration"]
            axes = tuple(content.get("inference_allowed_mirroring_axes") or ()) if mirror else ()
            graph = Graph(checkpoint.arrays(content["network_weights"]))
        with reading(plans_file):
            plans = json.loads(plans_file.read_bytes())
            plan = _configuration(plans["configurations"], configuration)
            if len(plan["patch_size"]) != dimensions:
                raise ModelError(f"{folder} is a {configuration} model, not a {dimensions}D one")
            architecture = _architecture(plan)
            _check_pipeline(plan, architecture)
            trained = Trained(
                plans_file=plans_file,
                dataset=plans["dataset_name"],
                plans=plans["plans_name"],
                licence=str(dataset.get("licence") or dataset.get("license") or "Not stated"),
                labels=labels,
                reorients=plans["image_reader_writer"].endswith("WithReorient"),
                axes=tuple(plans["transpose_forward"]),
                spacing_mm=tuple(plan["spacing"]),
                patch=tuple(plan["patch_size"]),
                # A tile's mirror images go through together, so that the weights are read once.
                batch=2 ** len(axes),
                mirror=axes,
                intensity=_intensity(plans, plan),
            )
        with reading(file):
            unet.trace(graph, architecture, len(labels))
            graph.check_all_used()
        takes, gives = ((trained.batch, count, *trained.patch) for count in (1, len(labels)))
        graph.save(fold_file(staged, fold), takes, gives)
    return trained
