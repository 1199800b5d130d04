"""Load stored folds on the fastest device at hand."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from models.published import norms, piecewise, winograd
from models.published.description import Description
from models.regions import Image
from models.runtime import Network, openvino

Fold = Callable[[Image], Image]


def _cuda_present() -> bool:
    """Importing torch takes seconds and much memory, so NVIDIA's driver is looked for first."""
    if not (shutil.which("nvidia-smi") and find_spec("torch") and find_spec("onnx")):
        return False
    from models.published import cuda

    return cuda.present()


def _run_once(path: Path, batch: Image) -> Image:
    return Network(path)(batch)


def _unet(path: Path, fast: bool) -> Network:
    graph = openvino.Core().read_model(path)
    norms.steady(graph)
    if fast:
        winograd.rewrite(graph)
    return Network(graph)


def load(paths: Sequence[Path], model: Description) -> Sequence[Fold]:
    if model.graph == "int8" and model.kind == "body-stats":
        # Five whole-volume graphs would not fit in memory, so each is compiled when it runs.
        return [partial(_run_once, path) for path in paths]
    if model.graph != "layers":
        return [Network(path) for path in paths]
    if _cuda_present():
        from models.published import cuda

        return [cuda.TorchNetwork(path, "cuda") for path in paths]
    if model.kind == "body-stats":
        return piecewise.folds(paths, model.shape)
    # Winograd's weights are larger, and an ensemble of U-Nets would not fit with them.
    return [_unet(path, fast=len(paths) == 1) for path in paths]
