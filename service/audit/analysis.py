"""The node's analysis, as an audit calls it. Only a worker imports the models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dicom_sr.results import StudyResult
from service.analysis.settings import AnalysisSettings
from service.audit.extent import Extent, extent_of
from service.node.delivery.transport import BusyError


@dataclass(frozen=True)
class Analyzed:
    """`objects` are the DICOM files by kind. `models` are all that were active, used or not.

    `extent` belongs to the series that has the composition.
    """

    result: StudyResult
    objects: Mapping[str, Path] = field(default_factory=dict)
    models: tuple[str, ...] = ()
    extent: Extent = field(default_factory=Extent)


Analyze = Callable[[Sequence[Path], AnalysisSettings, Path | None], Analyzed]


def analyze(files: Sequence[Path], settings: AnalysisSettings, out_dir: Path | None) -> Analyzed:
    """Without `out_dir`, no DICOM object is made."""
    from service.analysis import study

    models = _model_versions(settings)
    findings, sources = study.examine_study(files, settings)
    objects = study.write_study(findings, sources, out_dir, settings).objects if out_dir else {}
    if _model_versions(settings) != models:
        raise BusyError("The models changed during the analysis")
    best = findings.best
    extent = extent_of(best.volume, best.measured.composition) if best else Extent()
    return Analyzed(findings.result, objects, models, extent)


def _model_versions(settings: AnalysisSettings) -> tuple[str, ...]:
    from service.analysis.study import active_models

    active = active_models(settings)
    ids = [*active.ids.values(), *(model.id for model in active.imported.active.values())]
    return tuple(sorted(f"{one.name} {one.version}" for one in ids))
