"""Load a stored fold on the fastest device at hand."""

import shutil
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from models.published import winograd
from models.published.description import Description
from models.regions import Image
from models.runtime import Network

Fold = Callable[[Image], Image]


def _cuda_present() -> bool:
    """Importing torch takes seconds and much memory, so NVIDIA's driver is looked for first."""
    if not (shutil.which("nvidia-smi") and find_spec("torch") and find_spec("onnx")):
        return False
    from models.published import cuda

    return cuda.present()


def load(path: Path, model: Description) -> Fold:
    ours = model.graph == "layers"
    if ours and _cuda_present():
        from models.published import cuda

        return cuda.TorchNetwork(path, "cuda")
    if model.kind == "body-stats":
        # A fold runs once a series. Compiling it each time adds an eighth, and halves the memory.
        return lambda batch: Network(winograd.rewritten(path) if ours else path)(batch)
    # Winograd's weights are larger, and an ensemble of U-Nets would not fit with them.
    return Network(winograd.rewritten(path) if ours and len(model.folds) == 1 else path)
