"""The heart of Habitus: one study's files in, its result out."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import cv2
from pydicom import Dataset, dcmread

import dicom_sr
from dicom_sr import Provenance, StudyResult
from dicom_sr.sources import patient_and_study, text
from models.builtin.bundle import BuiltinModels
from models.published.imported import Imported
from service.analysis.active import ActiveModels
from service.analysis.findings import Findings, find
from service.analysis.objects import write_objects
from service.analysis.output import StudyOutput
from service.analysis.selection import select
from service.analysis.settings import AnalysisSettings
from service.errors import HabitusError
from service.imaging.files import Instance, read_instances

_OUTPUTS = ("result.json", "sr.dcm", "seg.dcm", "summary.dcm", "summary.png")

# A file whose header has been read may come as that header.
Files = Sequence[Path | Instance]
Sources = Mapping[str, Sequence[Dataset]]


@cache
def builtin_models() -> BuiltinModels:
    # Slices run side by side already, and OpenCV's own threads heed no OMP_NUM_THREADS.
    cv2.setNumThreads(1)
    return BuiltinModels()


# Holds the imported models that are loaded, until the folder shows others.
_loaded: list[Imported] = []


def active_models(settings: AnalysisSettings) -> ActiveModels:
    """The folder is read for every study, so a running node takes up an import."""
    imported = Imported.read(settings.models_folder)
    if _loaded != [imported]:
        _loaded[:] = [imported]
    return ActiveModels(builtin_models(), _loaded[0])


def warm_up() -> None:
    builtin_models()


def _read(files: Files) -> tuple[list[Instance], list[str]]:
    """The study's instances, without our own earlier results, and notes on damaged files."""
    found, unreadable = read_instances(files)
    instances = [one for one in found if not dicom_sr.is_own(one.dataset)]
    damaged = Counter(one.reason for one in unreadable if not one.stray)
    notes = [f"{count} file(s) left out: {reason}" for reason, count in sorted(damaged.items())]
    if not instances:
        raise HabitusError(". ".join(["No DICOM image could be read", *notes]))
    if len({one.study_uid for one in instances}) > 1:
        raise HabitusError("The files belong to more than one study")
    return instances, notes


def examine_study(files: Files, settings: AnalysisSettings) -> tuple[Findings, Sources]:
    """The findings and the headers by series, with nothing written."""
    instances, notes = _read(files)
    sources: defaultdict[str, list[Dataset]] = defaultdict(list)
    for one in sorted(
        {one.sop_uid: one for one in instances}.values(), key=lambda one: one.sop_uid
    ):
        sources[one.series_uid].append(one.dataset)
    selection = select(instances, settings.selection)
    findings = find(instances[0].study_uid, selection, notes, active_models(settings), settings)
    return findings, sources


def _identity(result: StudyResult, sources: Sources, settings: AnalysisSettings) -> str:
    """The result itself holds the checked header values and the version of every model."""
    content = {
        "software": version("habitus"),
        "settings": settings.model_dump(mode="json"),
        "result": dicom_sr.to_json(result),
        "instances": {
            uid: [text(one, "SOPInstanceUID") for one in some] for uid, some in sources.items()
        },
        "patient": {
            uid: patient_and_study(some[0]).to_json_dict() for uid, some in sources.items()
        },
    }
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def analyze_study(
    files: Files,
    out_dir: Path,
    settings: AnalysisSettings,
    predecessor: Path | None = None,
) -> StudyOutput:
    """`predecessor` is the SR that this one replaces."""
    return write_study(*examine_study(files, settings), out_dir, settings, predecessor)


def write_study(
    findings: Findings,
    sources: Sources,
    out_dir: Path,
    settings: AnalysisSettings,
    predecessor: Path | None = None,
) -> StudyOutput:
    """Write `result.json` and the DICOM objects."""
    identity = _identity(findings.result, sources, settings)
    earlier = dcmread(predecessor) if predecessor else None
    provenance = Provenance(
        identity + (earlier.SOPInstanceUID if earlier else ""), version("habitus")
    )
    if settings.sr_title == "standard":
        provenance = replace(provenance, title=dicom_sr.STANDARD_TITLE)

    out_dir.mkdir(parents=True, exist_ok=True)
    # An object from an earlier run must not sit beside a result that it does not belong to.
    for name in _OUTPUTS:
        (out_dir / name).unlink(missing_ok=True)
    objects = write_objects(findings, sources, provenance, earlier, out_dir)
    (out_dir / "result.json").write_text(dicom_sr.to_json(findings.result), encoding="utf-8")
    return StudyOutput(findings.result, identity, objects)
