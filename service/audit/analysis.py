"""The node's analysis, as an audit calls it. Only a worker imports the models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dicom_sr import Composition, StudyResult
from models.scan import nearest
from service.analysis.selection import select
from service.analysis.settings import AnalysisSettings
from service.imaging.files import read_instances
from service.imaging.volume import Volume
from service.node.delivery.transport import BusyError

_BODY_HU = -500


@dataclass(frozen=True)
class Analyzed:
    """`objects` are the DICOM files by kind. `models` are all that were active, used or not."""

    result: StudyResult
    objects: Mapping[str, Path] = field(default_factory=dict)
    models: tuple[str, ...] = ()


Analyze = Callable[[Sequence[Path], AnalysisSettings, Path | None], Analyzed]


@dataclass(frozen=True)
class Extent:
    """The second paper's body: everything denser than -500 HU, with the table."""

    l3_body_area_cm2: float | None = None
    t12_l4_body_volume_cm3: float | None = None
    t12_l4_length_mm: float | None = None


def analyze(files: Sequence[Path], settings: AnalysisSettings, out_dir: Path | None) -> Analyzed:
    """Without `out_dir`, no DICOM object is made."""
    from service.analysis import study

    models = _model_versions(settings)
    objects: Mapping[str, Path] = {}
    if out_dir is None:
        result = study.examine_study(files, settings)[0].result
    else:
        output = study.analyze_study(files, out_dir, settings)
        result, objects = output.result, output.objects
    if _model_versions(settings) != models:
        raise BusyError("The models changed during the analysis")
    return Analyzed(result, objects, models)


def _model_versions(settings: AnalysisSettings) -> tuple[str, ...]:
    from service.analysis.study import active_models

    active = active_models(settings)
    ids = [*active.ids.values(), *(model.id for model in active.imported.active.values())]
    return tuple(sorted(f"{one.name} {one.version}" for one in ids))


def extent_of(paths: Sequence[str], found: Composition, settings: AnalysisSettings) -> Extent:
    """Measure the body on the slices of a series' composition."""
    if not (found.l3 or found.t12_l4):
        return Extent()
    [stack] = select(read_instances(map(Path, paths))[0], settings.selection).eligible
    volume = Volume(stack)
    pixel_cm2 = volume.spacing_mm[0] * volume.spacing_mm[1] / 100

    def area_cm2(index: int) -> float:
        return float(np.count_nonzero(volume.slice(index) > _BODY_HU) * pixel_cm2)

    l3_cm2 = round(area_cm2(nearest(volume.z_mm, found.l3.z_mm)), 1) if found.l3 else None
    if not found.t12_l4:
        return Extent(l3_cm2)
    span = range(
        nearest(volume.z_mm, found.t12_l4.l4_z_mm), nearest(volume.z_mm, found.t12_l4.t12_z_mm) + 1
    )
    depths_mm = np.gradient(volume.z_mm[span])
    volume_cm3 = float(depths_mm @ [area_cm2(index) for index in span]) / 10
    return Extent(l3_cm2, round(volume_cm3, 1), round(float(depths_mm.sum()), 1))
