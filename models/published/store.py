"""The folder of imported models: `<slot>.json`, and beside it a folder of ONNX files.

The files are in place before the description names them, and the description is replaced in one
step. So a reader sees the old model or the new one, whenever an import stops.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from models.published.description import FORMAT, Description, Record
from models.published.errors import ModelError, reading

_DESCRIPTION: TypeAdapter[Description] = TypeAdapter(
    Annotated[Description, Field(discriminator="kind")]
)


class Slot(StrEnum):
    """Each slot holds one model, which is the active one."""

    BODY_STATS_CT = "body-stats-ct"
    BODY_STATS_MR = "body-stats-mr"
    TISSUE = "tissue"
    VERTEBRAE = "vertebrae"


def body_stats_slot(modality: str) -> Slot:
    return Slot(f"body-stats-{modality.lower()}")


def slot_of(description: Description) -> Slot:
    if description.kind == "body-stats":
        return body_stats_slot(description.modality)
    return Slot(description.kind)


def fold_file(folder: Path, fold: int) -> Path:
    return folder / f"fold-{fold}.onnx"


def _sha256(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _weights(root: Path, description: Description) -> Path:
    digest = hashlib.sha256("".join(description.folds).encode()).hexdigest()
    return root / f"{slot_of(description)}.{digest[:12]}"


def read_json(path: Path, newest_format: int) -> object:
    """A stored file's content, or None if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    if content["format"] > newest_format:
        raise ModelError(f"{path} was written by a newer release of Habitus")
    return content


def read(root: Path, slot: Slot) -> Description | None:
    path = root / f"{slot}.json"
    with reading(path):
        if (content := read_json(path, FORMAT)) is None:
            return None
        description = _DESCRIPTION.validate_python(content)
    if slot_of(description) is not slot or not description.folds:
        raise ModelError(f"{path} does not describe a stored {slot} model")
    return description


def files(root: Path, description: Description) -> list[Path]:
    """The ONNX file of each fold, checked against the description."""
    paths = [fold_file(_weights(root, description), at) for at in range(len(description.folds))]
    for path, digest in zip(paths, description.folds, strict=True):
        if not path.is_file() or _sha256(path) != digest:
            raise ModelError(f"{path} is missing or damaged; import the model again")
    return paths


@contextmanager
def staging(root: Path) -> Iterator[Path]:
    """An empty folder on the store's file system, gone afterwards."""
    folder = root / f".import-{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True)
        yield folder
    except OSError as error:
        raise ModelError(f"Cannot write to {root}: {error.strerror}") from None
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _move(source: Path, target: Path) -> None:
    with source.open("rb+") as file:
        os.fsync(file.fileno())
    source.replace(target)


def write(root: Path, name: str, record: Record) -> None:
    """Replace `<name>.json` in one step."""
    with staging(root) as folder:
        draft = folder / "description.json"
        draft.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")
        _move(draft, root / f"{name}.json")


def describe(root: Path, description: Description) -> None:
    """Replace the description of weights that are in the store, as a calibration does."""
    write(root, slot_of(description), description)


def staged_files(staged: Path) -> list[Path]:
    return [fold_file(staged, fold) for fold in range(len(list(staged.glob("fold-*.onnx"))))]


def install(root: Path, description: Description, staged: Path) -> Description:
    """Move the folds in from `staged`, make the model the active one, and drop the one before."""
    paths = staged_files(staged)
    description = description.model_copy(update={"folds": tuple(map(_sha256, paths))})
    weights = _weights(root, description)
    weights.mkdir(exist_ok=True)
    for path in paths:
        _move(path, weights / path.name)
    describe(root, description)
    _drop_weights(root, slot_of(description), but=weights)
    return description


def remove(root: Path, slot: str) -> None:
    try:
        (root / f"{slot}.json").unlink()
    except FileNotFoundError:
        raise ModelError(f"No {slot} model is imported in {root}") from None
    except OSError as error:
        raise ModelError(f"Cannot write to {root}: {error.strerror}") from None
    _drop_weights(root, slot)


def _drop_weights(root: Path, slot: str, but: Path | None = None) -> None:
    for folder in set(root.glob(f"{slot}.{'[0-9a-f]' * 12}")) - {but}:
        shutil.rmtree(folder, ignore_errors=True)
