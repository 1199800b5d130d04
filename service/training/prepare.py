"""One study as a training example. This runs in a worker."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from models.published.description import Intensity
from models.published.voxels import normalise, resample
from models.training.body_stats.cohort import Example
from models.training.body_stats.features import features_of
from service.analysis.body_stats import NOT_THE_TRUNK
from service.analysis.selection import select
from service.analysis.settings import SelectionRules
from service.analysis.slices import slices_of, unfit
from service.analysis.study import builtin_models
from service.imaging.errors import ImagingError
from service.imaging.files import read_instances
from service.imaging.stacks import Stack
from service.imaging.volume import Volume
from service.node import files
from service.training.labels import excluded, labels_of


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def builtin_versions() -> list[str]:
    return [model.version for model in builtin_models().ids.values()]


def _example(stack: Stack, spacing_mm: float, path: Path) -> Example | str:
    instance = stack.frames[0].instance
    if not instance.patient_id:
        return "There is no patient ID to split the folds by"
    if reason := excluded(stack.header) or unfit(stack):
        return reason
    content = io.BytesIO()
    if stack.modality == "CT":
        seen = builtin_models().examine(volume := Volume(stack))
        if seen.outside:
            return seen.outside
        labels, features = labels_of(stack, seen.estimates), features_of(seen.survey)
        hu = np.rint(resample(slices_of(stack, volume), spacing_mm))
        np.save(content, hu.clip(-(2**15), 2**15 - 1).astype(np.int16, order="C"))
    else:
        if NOT_THE_TRUNK.fullmatch(stack.header.body_part or ""):
            return "The header names a head, neck or limb scan"
        labels, features = labels_of(stack, {}), {}
        signal = normalise(resample(slices_of(stack), spacing_mm), Intensity(per_scan="all"))
        np.save(content, signal.astype(np.float16, order="C"))
    files.write(path, content.getvalue())
    return Example(digest(instance.study_uid), digest(instance.patient_id), path, labels, features)


def prepare(
    paths: Sequence[str], rules: SelectionRules, spacing_mm: float, volume: Path
) -> Example | str:
    """The best series that can be trained on, with its voxels in `volume`, or why there is none."""
    selection = select(read_instances(map(Path, paths))[0], rules)
    reasons = []
    for stack in selection.eligible:
        try:
            found = _example(stack, spacing_mm, volume)
        except ImagingError as error:
            found = str(error)
        if isinstance(found, Example):
            return found
        reasons.append(found)
    return [*reasons, *selection.notes, f"No eligible {rules.modalities[0]} series"][0]
