"""The built-in models' figures on real CT."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from dicom_sr import Verdict
from models.builtin.bundle import BuiltinModels, Examination
from models.builtin.kernel import decide
from models.builtin.labelling import label_slices
from models.regions import tissues
from models.scan import ArrayScan, nearest
from models.training import kernel
from models.training.corpus import Series
from models.training.observations import Observation
from models.training.saros import IGNORE, native_regions
from service.analysis.checks import run_checks
from service.analysis.landmarks import MEASURED_LEVELS, Landmarks, find_landmarks
from service.analysis.selection import is_derived
from service.evaluation.corpus import CorpusSeries
from service.evaluation.masks import score_masks
from service.imaging.volume import Volume

_CORPUS = "corpus, real CT"
_FOLDS = 5
_ADDED_NOISE_HU = (20.0, 40.0)
_NOISY_SLICES = 50


def header_checks(series: CorpusSeries, seen: Examination) -> Iterator[Observation]:
    """The corpus's headers are taken to be right, so that any flag is a false one."""
    stack = series.stack
    checks = run_checks(stack.modality, stack.header, seen.estimates, is_derived(stack))
    for name, check in checks.items():
        if check.verdict in (Verdict.PLAUSIBLE, Verdict.IMPLAUSIBLE):
            yield Observation(
                f"{name} verdict", _CORPUS, series.uid, "plausible", str(check.verdict)
            )
    if stack.header.sex in ("M", "F") and not seen.outside:
        yield Observation("sex", _CORPUS, series.uid, stack.header.sex, checks["sex"].estimate)


def levels(
    volume: Volume,
    seen: Examination,
    centres: Mapping[str, float],
    cohort: str,
    models: BuiltinModels,
) -> Iterator[Observation]:
    """Each labelled level's offset, and whether an L3 is invented in a scan that ends above it."""
    found = Landmarks() if seen.outside else find_landmarks(volume, seen.survey.anatomy, models)
    uid = volume.stack.series_uid
    for name in MEASURED_LEVELS:
        if name in centres and volume.z_mm[0] <= centres[name] <= volume.z_mm[-1]:
            offset = found.z_mm[name] - centres[name] if name in found.z_mm else None
            yield Observation(f"{name} offset, mm", cohort, uid, 0.0, offset)
    if centres.get("L3", -np.inf) < volume.z_mm[0]:
        said = "found" if "L3" in found.z_mm else "none"
        yield Observation("L3 in a scan without one", cohort, uid, "none", said)


def saros_masks(
    volume: Volume, seen: Examination, saros: Path, case_id: str, models: BuiltinModels
) -> Iterator[Observation]:
    """Against the regions that SAROS's labellers corrected, with the same HU ranges."""
    regions, z_mm = native_regions(saros, case_id)
    indices = [nearest(volume.z_mm, one) for one in z_mm]
    noise_hu = float(seen.estimates["noise"].value or 0)
    found = np.array(
        [one.labels for one in label_slices(volume, models.tissue, indices, noise_hu, indices)]
    )
    ignored = regions == IGNORE
    truth = tissues(regions * ~ignored, np.array([volume.slice(index) for index in indices]))
    pixel_cm2 = float(np.prod(volume.spacing_mm)) / 100
    yield from score_masks(found * ~ignored, truth, pixel_cm2, "SAROS labels, real CT", case_id)


def added_noise(volume: Volume, models: BuiltinModels) -> Iterator[Observation]:
    """Independent noise adds in squares, so the score with and without it gives its size back."""
    first = max(len(volume.z_mm) - _NOISY_SLICES, 0) // 2
    part = range(len(volume.z_mm))[first : first + _NOISY_SLICES]
    hu = np.array([volume.slice(index) for index in part])
    white = np.random.default_rng(0).standard_normal(hu.shape, np.float32)

    def score(added_hu: float) -> float:
        noisy = np.rint(hu + added_hu * white).astype(np.int16)
        scan = ArrayScan(noisy, volume.z_mm[part], volume.spacing_mm)
        return float(models.examine(scan).estimates["noise"].value or 0)

    if before := score(0):
        for added_hu in _ADDED_NOISE_HU:
            found = float(np.sqrt(max(score(added_hu) ** 2 - before**2, 0))) or None
            case = f"{volume.stack.series_uid} +{added_hu:g}"
            yield Observation("added noise, HU", _CORPUS, case, added_hu, found)


def kernel_by_folds(corpus: Sequence[Series]) -> Iterator[Observation]:
    """Series that the model cannot read at all count as unanswered."""
    examples = list(kernel.examples(corpus))
    patients = sorted({one.series.patient for one in examples})
    said = {}
    for fold in range(_FOLDS):
        tested = patients[fold::_FOLDS]
        network = kernel.train([one for one in examples if one.series.patient not in tested])
        for one in (one for one in examples if one.series.patient in tested):
            logits = network(torch.from_numpy(one.plain)).detach().numpy()
            said[one.series.uid] = decide(float(np.median(logits))).value
    for series in corpus:
        if series.kernel_class:
            cohort = f"{_CORPUS}, {_FOLDS} folds by patient"
            yield Observation(
                "kernel", cohort, series.uid, series.kernel_class, said.get(series.uid)
            )
