"""nnU-Net's plain and residual-encoder networks, in 2D or 3D, as a graph."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from models.published.graph import INPUT, Graph

# A checkpoint names most weights twice, and keeps the outputs that only training uses.
_SPARE = re.compile(r"decoder\.encoder\.|.*\.all_modules\.|decoder\.seg_layers\.")


@dataclass(frozen=True)
class Architecture:
    """`depths` counts each encoder stage's convolutions, or its blocks if `residual`."""

    residual: bool
    features: Sequence[int]
    kernels: Sequence[Sequence[int]]
    strides: Sequence[Sequence[int]]
    depths: Sequence[int]
    decoder_depths: Sequence[int]
    epsilon: float = 1e-5
    slope: float = 0.01


def trace(graph: Graph, plan: Architecture, classes: int) -> None:
    ones = [1] * len(plan.strides[0])
    channels = {INPUT: 1}

    def conv(x: str, name: str, count: int, size: Sequence[int], strides: Sequence[int]) -> str:
        kernel = graph.weight(f"{name}.conv.weight", (count, channels[x], *size))
        # The norm takes away each channel's mean, and the bias with it.
        graph.unused.discard(f"{name}.conv.bias")
        affine = (graph.weight(f"{name}.norm.{part}", [count]) for part in ("weight", "bias"))
        y = graph.conv(x, kernel, strides=strides)
        return graph.add("InstanceNormalization", y, *affine, epsilon=plan.epsilon)

    def activate(x: str, stage: int) -> str:
        y = graph.add("LeakyRelu", x, alpha=plan.slope)
        channels[y] = plan.features[stage]
        return y

    def layer(x: str, name: str, stage: int, strides: Sequence[int] = ones) -> str:
        return activate(conv(x, name, plan.features[stage], plan.kernels[stage], strides), stage)

    def block(x: str, name: str, stage: int, strides: Sequence[int]) -> str:
        count, pooled = plan.features[stage], max(strides) > 1
        y = layer(x, f"{name}.conv1", stage, strides)
        y = conv(y, f"{name}.conv2", count, plan.kernels[stage], ones)
        skip = graph.add("AveragePool", x, kernel_shape=strides, strides=strides) if pooled else x
        channels[skip] = channels[x]
        if channels[x] != count:
            skip = conv(skip, f"{name}.skip.{int(pooled)}", count, ones, ones)
        return activate(graph.add("Add", y, skip), stage)

    x = layer(INPUT, "encoder.stem.convs.0", 0) if plan.residual else INPUT
    skips = []
    for stage, depth in enumerate(plan.depths):
        for at in range(depth):
            strides = ones if at else plan.strides[stage]
            if plan.residual:
                x = block(x, f"encoder.stages.{stage}.blocks.{at}", stage, strides)
            else:
                x = layer(x, f"encoder.stages.{stage}.0.convs.{at}", stage, strides)
        skips.append(x)

    for step, stage in enumerate(reversed(range(len(skips) - 1))):
        name, strides = f"decoder.transpconvs.{step}", plan.strides[stage + 1]
        weights = [graph.weight(f"{name}.weight", (channels[x], plan.features[stage], *strides))]
        if f"{name}.bias" in graph.unused:
            weights.append(graph.weight(f"{name}.bias", [plan.features[stage]]))
        x = graph.add("ConvTranspose", x, *weights, strides=strides)
        x = graph.add("Concat", x, skips[stage], axis=1)
        channels[x] = 2 * plan.features[stage]
        for at in range(plan.decoder_depths[step]):
            x = layer(x, f"decoder.stages.{step}.convs.{at}", stage)

    head = f"decoder.seg_layers.{len(skips) - 2}"
    kernel = graph.weight(f"{head}.weight", (classes, channels[x], *ones))
    graph.conv(x, kernel, graph.weight(f"{head}.bias", [classes]), strides=ones)
    graph.unused = {name for name in graph.unused if not _SPARE.match(name)}
