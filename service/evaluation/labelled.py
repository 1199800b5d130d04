"""Score the active models on a site's own labelled folder, through the whole analysis."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import SimpleITK
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from dicom_sr import Check
from models.regions import Labels, TissueLabel
from models.training.observations import Observation
from service.analysis.findings import Best
from service.analysis.settings import AnalysisSettings
from service.analysis.study import examine_study
from service.errors import HabitusError
from service.evaluation.masks import score_masks, with_skin
from service.imaging.files import Instance
from service.imaging.volume import Volume
from service.logs import describe

_COHORT = "labelled folder"
_CHECKS = {
    "weight_kg": "weight",
    "height_cm": "height",
    "age_years": "age",
    "sex": "sex",
    "kernel": "kernel",
    "contrast": "contrast",
}
_LEVELS = {"t12_z_mm": "T12", "l3_z_mm": "L3", "l4_z_mm": "L4"}
_Lower = BeforeValidator(str.lower)


class Truth(BaseModel):
    """One row of labels.csv."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    series_uid: str
    weight_kg: float | None = Field(None, gt=0, lt=700)
    height_cm: float | None = Field(None, gt=20, lt=260)
    age_years: float | None = Field(None, ge=0, lt=130)
    sex: Annotated[Literal["M", "F"], BeforeValidator(str.upper)] | None = None
    kernel: Annotated[Literal["soft", "sharp"], _Lower] | None = None
    contrast: Annotated[Literal["present", "absent"], _Lower] | None = None
    t12_z_mm: float | None = None
    l3_z_mm: float | None = None
    l4_z_mm: float | None = None
    mask: Path | None = None


def read_truths(table: Path) -> list[Truth]:
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.reader(file))
    except OSError as error:
        raise HabitusError(f"Cannot read {table}: {describe(error)}") from None
    except (UnicodeDecodeError, csv.Error):
        raise HabitusError(f"{table} is not UTF-8 text; save it as CSV UTF-8") from None
    columns = [name.strip().lower() for name in rows[0]] if rows else []
    if "series_uid" not in columns:
        raise HabitusError(f"{table} needs a series_uid column, and commas between its columns")
    if len(named := list(filter(None, columns))) != len(set(named)):
        raise HabitusError(f"{table} has two columns of the same name")
    truths: dict[str, Truth] = {}
    for number, row in enumerate(rows[1:], 2):
        cells = [cell.strip() for cell in row]
        if any(cells[len(columns) :]):
            raise HabitusError(f"{table}, row {number}: more cells than columns")
        if filled := {name: cell for name, cell in zip(columns, cells, strict=False) if cell}:
            try:
                truth = Truth.model_validate(filled)
            except ValidationError as error:
                fault = error.errors()[0]
                problem = "no such column" if fault["type"] == "extra_forbidden" else fault["msg"]
                raise HabitusError(f"{table}, row {number}, {fault['loc'][0]}: {problem}") from None
            if truths.setdefault(truth.series_uid, truth) != truth:
                raise HabitusError(f"{table}, row {number}: this series already has other labels")
    return list(truths.values())


def _true_labels(path: Path, volume: Volume) -> dict[int, Labels]:
    """The mask's labelled slices on the volume's grid, matched by patient coordinates."""
    try:
        mask = SimpleITK.ReadImage(path, SimpleITK.sitkUInt8)
    except RuntimeError:
        raise HabitusError(f"Cannot read {path} as a NIfTI or NRRD mask") from None
    values = SimpleITK.GetArrayViewFromImage(mask)
    if values.ndim != 3 or values.max() > max(TissueLabel):
        raise HabitusError(f"{path} must be a 3D mask with labels from 0 to {max(TissueLabel)}")
    slices = {}
    for index, z_mm in enumerate(volume.z_mm):
        plane = SimpleITK.Resample(
            mask,
            size=(*volume.shape[::-1], 1),  # type: ignore[arg-type]
            interpolator=SimpleITK.sitkNearestNeighbor,
            outputOrigin=(*volume.origin_mm, z_mm),
            outputSpacing=(*volume.spacing_mm[::-1], 1),
            outputDirection=np.eye(3).ravel().tolist(),
        )
        if (labels := SimpleITK.GetArrayFromImage(plane)[0]).any():
            slices[index] = labels
    if not slices:
        raise HabitusError(f"{path} has no label inside its series")
    return slices


def _masks(best: Best, path: Path, skin: bool) -> Iterator[Observation]:
    volume, ours = best.volume, best.measured.labels
    truth = _true_labels(path, volume)
    found = [ours.get(index, np.zeros_like(labels)) for index, labels in truth.items()]
    if skin:
        found = [with_skin(one, volume.slice(at)) for one, at in zip(found, truth, strict=True)]
    pixel_cm2, case = float(np.prod(volume.spacing_mm)) / 100, volume.stack.series_uid
    yield from score_masks(np.array(found), np.array([*truth.values()]), pixel_cm2, _COHORT, case)


def score_series(
    truth: Truth,
    instances: Sequence[Instance],
    folder: Path,
    settings: AnalysisSettings,
    skin: bool,
) -> Iterator[Observation]:
    """A series that is skipped counts as an abstention. Mask paths start at `folder`."""
    settings = settings.model_copy(update={"all_slices": truth.mask is not None})
    findings, _ = examine_study([one.path for one in instances], settings)
    series, uid = findings.result.series[0], truth.series_uid
    for column, name in _CHECKS.items():
        if (value := getattr(truth, column)) is not None:
            check: Check | None = series.checks.get(name)
            said = (check.estimate, check.low, check.high) if check else (None,)
            yield Observation(column, _COHORT, uid, value, *said)
    levels = series.composition.levels_z_mm if series.composition else {}
    for column, name in _LEVELS.items():
        if (z_mm := getattr(truth, column)) is not None:
            offset = levels[name] - z_mm if name in levels else None
            yield Observation(f"{name} offset, mm", _COHORT, uid, 0.0, offset)
    if truth.mask and findings.best:
        yield from _masks(findings.best, folder / truth.mask, skin)
    elif truth.mask:
        yield Observation("muscle Dice", _COHORT, uid, None, None)
