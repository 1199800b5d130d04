"""The first paper's network, a 3D ResNet-10: for torch to train, and as a graph to run."""

import numpy as np
from monai.networks.nets.resnet import ResNet, resnet10
from torch import nn

from models.published.graph import INPUT, Graph
from models.regions import Image

# The share of the usual channels, by a checkpoint's `model`.
WIDTHS = {"resnet3d_10": 1.0, "resnet3d_10_w05": 0.5}
_CHANNELS = (64, 128, 256, 512)
_BATCH_NORM_EPSILON = 1e-5


def network(model: str, outputs: int, stride: int = 2, dropout: float = 0.0) -> ResNet:
    """A checkpoint's `state_dict` is this network's, with `backbone.` before each name."""
    body = resnet10(
        spatial_dims=3,
        n_input_channels=1,
        feed_forward=False,
        shortcut_type="B",
        bias_downsample=False,
        conv1_t_stride=stride,
        widen_factor=WIDTHS[model],
    )
    head = nn.Sequential(nn.Dropout(dropout), nn.Linear(body.in_planes, outputs))
    body.fc = head  # type: ignore[assignment]
    return body


def trace(graph: Graph, model: str, stride: int, mean: Image, std: Image) -> None:
    """Add the layers of `network`. The last one also undoes the targets' standardisation."""

    def conv(x: str, name: str, norm: str, shape: tuple[int, int, int], stride: int = 1) -> str:
        kernel = graph.weight(f"{name}.weight", (*shape[:2], *shape[2:] * 3))
        gain, bias, centre, variance = (
            graph.weight(f"{norm}.{part}", shape[:1])
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        graph.unused.discard(f"{norm}.num_batches_tracked")
        if variance.min() < 0:
            raise ValueError(f"{norm}.running_var is negative")
        scale = gain / np.sqrt(variance + _BATCH_NORM_EPSILON)
        kernel = kernel * scale.reshape(-1, 1, 1, 1, 1)
        return graph.conv(x, kernel, bias - centre * scale, strides=[stride] * 3)

    channels = [int(count * WIDTHS[model]) for count in _CHANNELS]
    x = graph.add("Relu", conv(INPUT, "conv1", "bn1", (channels[0], 1, 7), stride))
    x = graph.add("MaxPool", x, kernel_shape=[3] * 3, strides=[2] * 3, pads=[1] * 6)
    for at, (before, after) in enumerate(zip([channels[0], *channels], channels, strict=False)):
        block, step = f"layer{at + 1}.0", 2 if at else 1
        y = graph.add("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", (after, before, 3), step))
        y = conv(y, f"{block}.conv2", f"{block}.bn2", (after, after, 3))
        if at:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", (after, before, 1), step)
        x = graph.add("Relu", graph.add("Add", y, x))
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    matrix = graph.weight("fc.1.weight", (len(mean), channels[-1])).T * std
    graph.add("Add", graph.add("MatMul", x, matrix), graph.weight("fc.1.bias") * std + mean)
