"""The analysis as it is handed to a worker. Only the process that calls it loads the models."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING

from service.analysis.output import StudyOutput
from service.analysis.settings import AnalysisSettings

if TYPE_CHECKING:
    from service.analysis.study import Files


def warm_up() -> None:
    """What is loaded here stays for good, so the garbage collector need never look at it."""
    gc.disable()
    try:
        from service.analysis import study

        study.warm_up()
        gc.freeze()
    finally:
        gc.enable()


def analyze(
    files: "Files", out_dir: Path, settings: AnalysisSettings, predecessor: Path | None
) -> StudyOutput:
    from service.analysis import study

    return study.analyze_study(files, out_dir, settings, predecessor)
