"""The analysis, imported only when a worker calls it. The listener loads no network runtime."""

from collections.abc import Sequence
from pathlib import Path

from service.analysis.output import StudyOutput
from service.analysis.settings import AnalysisSettings


def warm_up() -> None:
    from service.analysis import study

    study.warm_up()


def analyze(
    files: Sequence[Path], out_dir: Path, settings: AnalysisSettings, predecessor: Path | None
) -> StudyOutput:
    from service.analysis import study

    return study.analyze_study(files, out_dir, settings, predecessor)
