"""Run a network with OpenVINO, which must never report usage."""

import hashlib
import queue
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models import heartbeat
from models.regions import Image
from models.threads import slice_threads, thread_limit

# `import openvino` reports usage from its model converter. We do not need the converter, and
# OpenVINO carries on without it, so it is made unimportable and its reporting code never loads.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

__all__ = ["Network", "digest", "openvino", "ops"]

ops = openvino.opset13

# The bindings set up their tables of numpy types on first use, and let go of the interpreter's lock
# meanwhile. Two threads that got there at once would deadlock, so the first use is here.
np.array(openvino.Tensor(np.zeros(1, np.float32)).data)


def digest(*files: Path) -> str:
    """A short version that changes whenever one of the files does."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


class Network:
    """An ONNX file or a graph with one output, compiled for the CPU. Threads may share it.

    Each call uses every core, and calls take turns. With `side_by_side`, each uses one core and
    calls run at once, which gets more out of a small network.
    """

    def __init__(self, model: Path | openvino.Model, *, side_by_side: bool = False) -> None:
        # Left alone, OpenVINO drops to bfloat16 on some processors and results would differ.
        config: dict[str, Any] = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        self._streams = slice_threads() if side_by_side else 1
        if side_by_side:
            config["NUM_STREAMS"] = config["INFERENCE_NUM_THREADS"] = self._streams
        elif limit := thread_limit():
            config["INFERENCE_NUM_THREADS"] = limit
        self._compiled = openvino.Core().compile_model(model, "CPU", config)
        self._types = [one.element_type.to_dtype() for one in self._compiled.inputs]
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def __call__(self, *arrays: NDArray[Any]) -> Image:
        try:
            request = self._idle.get_nowait()
        except queue.Empty:
            request = self._compiled.create_infer_request()
        inputs = [np.require(*pair, ("C", "W")) for pair in zip(arrays, self._types, strict=True)]
        for at, array in enumerate(inputs):
            request.set_input_tensor(at, openvino.Tensor(array, shared_memory=True))
        if self._streams == 1:
            request.infer(share_outputs=True)
        else:
            # Only a queued request goes to whichever stream is free.
            request.start_async()
            request.wait()
        output = np.array(request.get_output_tensor().data)
        self._idle.put(request)
        heartbeat.beat()
        return output
