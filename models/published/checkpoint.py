"""Read a torch checkpoint without running any code from it."""

import pickle
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch
from monai.data.meta_tensor import MetaTensor
from monai.utils.enums import MetaKeys, SpaceKeys, TraceKeys

from models.published.errors import ModelError, reading
from models.regions import Image

# Plain data that the trainers leave beside the weights. A pair stands one thing in for a name.
_NUMPY_MAKERS = (np.float32().__reduce__()[0], np.empty(0).__reduce__()[0])
_HARMLESS: list[Any] = [
    MetaTensor,
    MetaKeys,
    SpaceKeys,
    TraceKeys,
    np.dtype,
    np.ndarray,
    *(type(np.dtype(code)) for code in "?bBhHiIlLqQefd"),
    *_NUMPY_MAKERS,
    *((one, f"numpy.core.multiarray.{one.__name__}") for one in _NUMPY_MAKERS),  # type: ignore[union-attr]
    (PurePosixPath, "pathlib.PosixPath"),
    (OrderedDict, "lightning.fabric.utilities.data.AttributeDict"),
    (OrderedDict, "lightning_fabric.utilities.data.AttributeDict"),
    (OrderedDict, "pytorch_lightning.utilities.parsing.AttributeDict"),
]


def load(path: Path) -> Any:
    unsafe: list[str] = []
    with reading(path), path.open("rb") as file, torch.serialization.safe_globals(_HARMLESS):
        try:
            if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(path):
                raise pickle.UnpicklingError
            return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            named = ", ".join(sorted(unsafe)) or "objects"
            raise ModelError(
                f"{path} holds {named}, which could run code, so it is refused"
            ) from None
        except Exception:  # torch has no base error for a damaged file
            raise ModelError(f"{path} is damaged, or is not a torch checkpoint") from None


def arrays(state: Mapping[str, torch.Tensor], prefix: str = "") -> dict[str, Image]:
    """The tensors whose names start with `prefix`, without it."""
    return {
        name.removeprefix(prefix): tensor.detach().float().numpy()
        for name, tensor in state.items()
        if name.startswith(prefix)
    }
