"""Write a checkpoint's layers as an ONNX graph."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from models.regions import Image

INPUT = "input"


class Graph:
    """Methods take and return the names of tensors. Bad weights raise `ValueError`."""

    def __init__(self, weights: Mapping[str, Image], prefix: str = "layer") -> None:
        self._prefix = prefix
        self.unused = set(weights)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._weights = weights

    def weight(self, name: str, shape: Sequence[int] | None = None) -> Image:
        array = self._weights[name]
        if shape is not None and array.shape != tuple(shape):
            raise ValueError(f"{name} has the shape {array.shape}, not {tuple(shape)}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds values that are not finite")
        self.unused.discard(name)
        return array

    def add(self, op: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        output = f"habitus/{self._prefix}/{len(self.nodes)}"
        names = [one if isinstance(one, str) else f"{output}/{at}" for at, one in enumerate(inputs)]
        self.constants += [
            numpy_helper.from_array(one, name)
            for one, name in zip(inputs, names, strict=True)
            if not isinstance(one, str)
        ]
        self.nodes.append(helper.make_node(op, names, [output], **attributes))
        return output

    def conv(self, x: str, kernel: Image, *bias: Image, strides: Sequence[int]) -> str:
        """Padded so that only the stride changes the size."""
        pads = [(size - 1) // 2 for size in kernel.shape[2:]]
        return self.add("Conv", x, kernel, *bias, strides=list(strides), pads=pads * 2)

    def check_all_used(self) -> None:
        if self.unused:
            raise ValueError(f"{min(self.unused)} belongs to no layer of this network")

    def save(self, path: Path, takes: Sequence[int], gives: Sequence[int]) -> None:
        """The last node is the output."""
        ends = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
            for name, shape in ((INPUT, takes), (self.nodes[-1].output[0], gives))
        )
        graph = helper.make_graph(self.nodes, "habitus", next(ends), next(ends), self.constants)
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
