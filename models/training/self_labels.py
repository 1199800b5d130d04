"""Let the tissue network label real slices, keeping only what it is sure of, to train on them."""

from collections import Counter
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from models.builtin.tissue import TissueModel
from models.grid import to_grid
from models.regions import Image, Labels, Region
from models.scan import Scan, every, nearest
from models.training.corpus import Series
from models.training.saros import IGNORE
from models.training.tissue_samples import Sample

_STEP_MM = 10.0
_NEIGHBOUR_MM = 3.0
_SERIES_PER_PATIENT = 3
_SURE = 0.75


def _probabilities(model: TissueModel, hu: Image, mirror: bool) -> Image:
    flip = np.s_[..., :: -1 if mirror else 1]
    logits = model.logits(hu[flip])[flip]
    odds = np.exp(logits[: Region.ARM] - logits[: Region.ARM].max(axis=0))
    arm = 1 / (1 + np.exp(-logits[Region.ARM :].clip(-20, 20)))
    return np.concatenate([odds / odds.sum(axis=0), arm])


def _mend_cavity(regions: Labels, hu: Image) -> None:
    """Give the abdomen back its gas pockets and the islands of bowel taken for muscle or bone."""
    abdomen = regions == Region.ABDOMEN
    if abdomen.sum() < 0.3 * np.count_nonzero(regions):
        return
    little_lung = np.count_nonzero(regions == Region.LUNG) < 0.25 * abdomen.sum()
    for region in (Region.LUNG, Region.MUSCLE, Region.BONE, Region.SUBCUTANEOUS, Region.BACKGROUND):
        count, islands = cv2.connectedComponents((regions == region).view(np.uint8))
        for number in range(1, count):
            island = islands == number
            rim = (cv2.dilate(island.view(np.uint8), np.ones((3, 3), np.uint8)) > 0) & ~island
            gas = region == Region.LUNG and little_lung and np.median(hu[island]) < -930
            if abdomen[rim].mean() > (0.3 if gas else 0.9):
                regions[island] = Region.ABDOMEN


def _label(model: TissueModel, scan: Scan, index: int) -> Sample:
    hu = to_grid(scan.slice(index), scan.spacing_mm)
    votes = [_probabilities(model, hu, mirror) for mirror in (False, True)]
    for side in (-1, 1):
        other = nearest(scan.z_mm, scan.z_mm[index] + side * _NEIGHBOUR_MM)
        if other != index:
            beside = to_grid(scan.slice(other), scan.spacing_mm)
            votes.append(_probabilities(model, beside, side > 0))
    mean = np.mean(votes, axis=0)
    found = mean[: Region.ARM].argmax(axis=0).astype(np.uint8)
    regions = found.copy()
    _mend_cavity(regions, hu)
    regions[(regions == found) & (mean[: Region.ARM].max(axis=0) < _SURE)] = IGNORE
    arm = mean[Region.ARM]
    return Sample(
        hu, regions, np.where(np.abs(arm - 0.5) > 0.4, arm > 0.5, IGNORE).astype(np.uint8)
    )


def label_corpus(model: TissueModel, corpus: Sequence[Series]) -> Iterator[Sample]:
    used: Counter[str] = Counter()
    for series in corpus:
        if series.held_out or used[series.patient] == _SERIES_PER_PATIENT:
            continue
        used[series.patient] += 1
        scan = series.open()
        for index in every(scan.z_mm, _STEP_MM * used[series.patient]):
            sample = _label(model, scan, index)
            if np.isin(sample.regions, (Region.MUSCLE, Region.SUBCUTANEOUS)).sum() > 1000:
                yield sample
