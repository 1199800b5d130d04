"""Load a stored fold on the fastest device at hand."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from models.published import winograd
from models.published.description import Stored
from models.regions import Image
from models.runtime import Network

Fold = Callable[[Image], Image]


class _Frugal(Network):
    """Gives its working memory back after each run. Five folds would each keep their own."""

    def __call__(self, batch: Image) -> Image:
        scores = super().__call__(batch)
        self._request.get_compiled_model().release_memory()
        return scores


def _cuda_present() -> bool:
    if not (find_spec("torch") and find_spec("onnx")):
        return False
    from models.published import cuda

    return cuda.present()


def _on_cpu(model: Path, description: Stored) -> Fold:
    return (_Frugal if len(description.folds) > 1 else Network)(model)


def load(path: Path, description: Stored) -> Fold:
    if description.graph != "layers":
        return _on_cpu(path, description)
    if _cuda_present():
        from models.published import cuda

        return cuda.TorchNetwork(path, "cuda")
    return _on_cpu(winograd.rewritten(path), description)
