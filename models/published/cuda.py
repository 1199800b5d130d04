"""Run one of our own graphs with torch, which reaches a GPU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from models import heartbeat
from models.regions import Image


def present() -> bool:
    return torch.cuda.is_available()


def _sized(name: str, x: Tensor) -> Any:
    return getattr(functional, f"{name}{x.ndim - 2}d")


# Each takes the node's inputs, then its attributes by name.
_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "AveragePool": lambda x, kernel_shape, strides: _sized("avg_pool", x)(x, kernel_shape, strides),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": lambda x, *weights, strides, pads: _sized("conv", x)(
        x, *weights, stride=strides, padding=pads[: x.ndim - 2]
    ),
    "ConvTranspose": lambda x, *weights, strides: _sized("conv_transpose", x)(
        x, *weights, stride=strides
    ),
    "Flatten": lambda x: x.flatten(1),
    "GlobalAveragePool": lambda x: _sized("adaptive_avg_pool", x)(x, 1),
    "InstanceNormalization": lambda x, gain, bias, epsilon: functional.instance_norm(
        x, weight=gain, bias=bias, eps=epsilon
    ),
    "LeakyRelu": lambda x, alpha: functional.leaky_relu(x, alpha),
    "MatMul": torch.matmul,
    "MaxPool": lambda x, kernel_shape, strides, pads: _sized("max_pool", x)(
        x, kernel_shape, strides, pads[: x.ndim - 2]
    ),
    "Relu": torch.relu,
}


class TorchNetwork:
    def __init__(self, path: Path, device: str) -> None:
        graph = onnx.load(path).graph
        self._device = device
        self._input = graph.input[0].name
        self._weights = {
            one.name: torch.tensor(numpy_helper.to_array(one), device=device)
            for one in graph.initializer
        }
        self._steps = [
            (
                _OPERATORS[node.op_type],
                list(node.input),
                {one.name: helper.get_attribute_value(one) for one in node.attribute},
                node.output[0],
            )
            for node in graph.node
        ]
        self._last_use = {name: at for at, node in enumerate(graph.node) for name in node.input}

    def __call__(self, batch: Image) -> Image:
        tensors = {**self._weights, self._input: torch.tensor(batch.copy(), device=self._device)}
        # Left alone, cuDNN drops to TensorFloat-32 and results would differ from the CPU's.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            for at, (operator, inputs, attributes, output) in enumerate(self._steps):
                result = operator(*(tensors[name] for name in inputs), **attributes)
                tensors = {name: one for name, one in tensors.items() if self._last_use[name] > at}
                tensors[output] = result
        heartbeat.beat()
        return result.cpu().numpy()
