"""What an analysis leaves behind. Importing this loads no network runtime."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dicom_sr.results import StudyResult


@dataclass(frozen=True)
class StudyOutput:
    """A result and its DICOM files by kind: `sr`, `seg` and `summary`, where they apply.

    `identity` digests the source instances, their checked header values, the models and the
    settings. Two runs with the same identity found the same things.
    """

    result: StudyResult
    identity: str
    objects: Mapping[str, Path]
