"""Run a network with OpenVINO, which must never report usage."""

import hashlib
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.regions import Image

# `import openvino` reports usage from its model converter. We do not need the converter, and
# OpenVINO carries on without it, so it is made unimportable and its reporting code never loads.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402


def digest(*files: Path) -> str:
    """A short version that changes whenever one of the files does."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


class Network:
    """An ONNX file with one input and one output, compiled for the CPU. Not thread-safe."""

    def __init__(self, path: Path) -> None:
        # Left alone, OpenVINO drops to bfloat16 on some processors and results would differ.
        config: dict[str, Any] = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
            config["INFERENCE_NUM_THREADS"] = int(threads)
        self._request = openvino.Core().compile_model(path, "CPU", config).create_infer_request()

    def __call__(self, batch: NDArray[Any]) -> Image:
        self._request.infer([np.ascontiguousarray(batch, np.float32)], share_outputs=True)
        return np.array(self._request.get_output_tensor().data)
