"""Checkpoint folders in the released layouts, with random weights, built by the authors' code."""

import json
import pydoc

import numpy as np
import torch
from monai.data import MetaTensor
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from totalsegmentator import cnn

# The mean and the standard deviation of each label.
LABELS = {
    "PatientWeight": (80, 15),
    "PatientSize": (172, 9),
    "PatientAge": (55, 12),
    "PatientSex_01": (0.5, 0.5),
    "Manufacturer_int": (1, 1),
    "KVP": (115, 10),
    "XRayTubeCurrent": (400, 100),
    "ConvolutionKernel": (40, 8),
    "contrast": (0.5, 0.5),
    "pi_time": (60, 15),
    "verte_upper": (12, 2),
    "verte_lower": (22, 1),
    "noise_p75": (15, 3),
    "mr_sequence_int": (3, 1.5),
}
TISSUES = ("background", "muscle", "sat", "vat", "muscle_fat")
SPINE = ("background", "sacrum", *(f"vertebrae_{name}" for name in ("L4", "L3", "L1", "T12")))


def _randomise_norms(network):
    for module in network.modules():
        if "Norm" in type(module).__name__ and hasattr(module, "weight"):
            torch.nn.init.uniform_(module.weight, 0.5, 1.5)
            torch.nn.init.normal_(module.bias, std=0.2)


def body_stats_folder(folder, modality, *, says=None, **changes):
    """Five folds. With `says`, they give those values whatever they see."""
    names = cnn.CNN_MODEL_TARGET_ORDERS[modality]
    settings = {
        "model": "resnet3d_10_w05",
        "dim": 3,
        "crop_size": [72, 66, 50],
        "reg_target_names": names,
        "reg_target_normalize": True,
        "clip": modality == "ct",
        "clip_low": -1010.0,
        "clip_high": 400.0,
        "norm_global": modality == "ct",
        "global_mean": MetaTensor([-400.0]),
        "global_std": [np.float64(480.0)],
    } | changes
    for fold in range(5):
        torch.manual_seed(fold)
        network = cnn._create_resnet3d_model(settings)
        _randomise_norms(network)
        for module in network.modules():
            if isinstance(module, torch.nn.Conv3d):
                torch.nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
            if isinstance(module, torch.nn.BatchNorm3d):
                torch.nn.init.normal_(module.running_mean, std=0.2)
                torch.nn.init.uniform_(module.running_var, 0.5, 1.5)
        mean, std = np.array([LABELS[name] for name in names], float).T
        if says is not None:
            mean, std = [says.get(name, LABELS[name][0]) for name in names], 0 * std
        else:
            mean += 0.05 * fold * std
        path = folder / f"version_{fold}" / "checkpoints" / "epoch=39-step=1000.ckpt"
        path.parent.mkdir(parents=True)
        content = {
            "state_dict": {f"backbone.{k}": v for k, v in network.state_dict().items()},
            "hyper_parameters": settings
            | {"reg_target_mean": list(mean), "reg_target_std": list(std)},
        }
        torch.save(content, path)
    return folder


def duke_plans(data):
    return json.loads((data / "duke-example" / "plans.json").read_text())


def small_plans(data, *, residual, spacing_mm=(3.0, 3.5)):
    """The second paper's plans, with fewer and narrower stages."""
    plans = duke_plans(data)
    plan = plans["configurations"]["2d"]
    plan |= {"patch_size": [96, 64], "spacing": list(spacing_mm)}
    given = plan["architecture"]["arch_kwargs"]
    del given["n_blocks_per_stage"]
    given |= {
        "n_stages": 4,
        "features_per_stage": [8, 16, 64, 64],
        "kernel_sizes": [[3, 3]] * 4,
        "strides": [[1, 1], [2, 2], [2, 2], [2, 1]],
        "n_blocks_per_stage" if residual else "n_conv_per_stage": [1, 2, 2, 1],
        "n_conv_per_stage_decoder": [1, 2, 1],
    }
    if not residual:
        plans["dataset_name"] = "Dataset001_Site"
        name = "dynamic_network_architectures.architectures.unet.PlainConvUNet"
        plan["architecture"]["network_class_name"] = name
    return plans


def spine_plans(data, axes=(0, 1, 2)):
    """Plans in the older form, which TotalSegmentator's released folders have."""
    plans = duke_plans(data)
    plan = plans["configurations"]["3d_fullres"]
    del plan["architecture"]
    plan |= {
        "patch_size": [48, 32, 40],
        "spacing": [6.0, 6.0, 6.0],
        "UNet_class_name": "PlainConvUNet",
        "UNet_base_num_features": 8,
        "unet_max_num_features": 24,
        "n_conv_per_stage_encoder": [2, 2, 2],
        "n_conv_per_stage_decoder": [2, 2],
        "num_pool_per_axis": [2, 2, 1],
        "pool_op_kernel_sizes": [[1, 1, 1], [2, 2, 2], [2, 2, 1]],
        "conv_kernel_sizes": [[3, 3, 3]] * 3,
    }
    return plans | {
        "dataset_name": "Dataset298_TotalSegmentator_total_6mm_1559subj",
        "image_reader_writer": "NibabelIOWithReorient",
        "transpose_forward": list(axes),
        "transpose_backward": np.argsort(axes).tolist(),
    }


def unet(plans, configuration, classes):
    plan = PlansManager(json.loads(json.dumps(plans))).get_configuration(configuration)
    given = dict(plan.network_arch_init_kwargs)
    for name in plan.network_arch_init_kwargs_req_import:
        given[name] = given[name] and pydoc.locate(given[name])
    network = pydoc.locate(plan.network_arch_class_name)(1, num_classes=classes, **given)
    _randomise_norms(network)
    return network.eval()


def nnunet_folder(folder, plans, configuration="2d", labels=TISSUES, folds=(5,)):
    folder.mkdir(parents=True)
    dataset = {
        "channel_names": {"0": "CT"},
        "labels": {name: at for at, name in enumerate(labels)},
        "file_ending": ".nii.gz",
    }
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    for fold in folds:
        torch.manual_seed(fold)
        network = unet(plans, configuration, len(labels))
        # No class is favoured, so that each of them wins somewhere. The scores are large, as a
        # trained network's are: small ones underflow in the corners of nnU-Net's 16-bit sums.
        head = network.decoder.seg_layers[-1]
        head.weight.data = 40 * (head.weight.data - head.weight.data.mean(dim=1, keepdim=True))
        head.bias.data *= 0.1
        flat = configuration == "2d"
        content = {
            "network_weights": network.state_dict(),
            "logging": {"mean_fg_dice": [np.float32(0.9)], "ema_fg_dice": [np.float64(0.9)]},
            "init_args": {"configuration": configuration, "device": torch.device("cpu")},
            "trainer_name": "nnUNetTrainer",
            "inference_allowed_mirroring_axes": (0, 1) if flat else None,
        }
        (folder / f"fold_{fold}").mkdir()
        torch.save(content, folder / f"fold_{fold}/checkpoint_{'best' if flat else 'final'}.pth")
    return folder
