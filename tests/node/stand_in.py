"""An analysis without models, which fails on request.

It keeps the real one's contract: its UIDs depend on nothing but its inputs. The study description
chooses a fault, and a weight over 200 is flagged.
"""

import hashlib

from pydicom import dcmread, uid
from pydicom.dataset import Dataset

from dicom_sr import Check, SeriesResult, Status, StudyResult, Verdict, to_json
from service.analysis.output import StudyOutput
from tests.node import faults
from tests.node.images import instance, make_uid, save

OBJECTS = {
    "sr": (uid.Comprehensive3DSRStorage, "SR"),
    "seg": (uid.SegmentationStorage, "SEG"),
}


def analyze(files, out_dir, settings, predecessor=None):
    images = sorted(map(dcmread, files), key=lambda image: image.SOPInstanceUID)
    first = images[0]
    fault = first.get("StudyDescription")
    if fault in faults.BY_DESCRIPTION:
        faults.BY_DESCRIPTION[fault](first)
    facts = [(i.SOPInstanceUID, i.PatientID, float(i.PatientWeight), i.PixelData) for i in images]
    identity = hashlib.sha256(repr(facts).encode()).hexdigest()
    weight = float(first.PatientWeight)
    verdict = Verdict.IMPLAUSIBLE if weight > 200 else Verdict.PLAUSIBLE
    status = Status(fault) if fault in ("skipped", "failed") else Status.ANALYZED
    analyzed = status is Status.ANALYZED
    series = SeriesResult(
        series_uid=first.SeriesInstanceUID,
        status=status,
        reason=None if analyzed else "A [bold]localizer[/bold]",
        notes=(f"{len(images)} images",),
        checks={"weight": Check(verdict=verdict, header=weight, estimate=80.0)} if analyzed else {},
    )
    result = StudyResult(study_uid=first.StudyInstanceUID, series=(series,))
    (out_dir / "result.json").write_text(to_json(result))
    previous = dcmread(predecessor).SOPInstanceUID if predecessor else None
    objects = {
        kind: save(_object(kind, first, identity, previous), out_dir / f"{kind}.dcm")
        for kind in (OBJECTS if analyzed else ())
    }
    return StudyOutput(result, identity, objects)


def _object(kind, source, identity, previous):
    sop_class, modality = OBJECTS[kind]
    dataset = instance(
        sop_class,
        make_uid(kind, identity, previous),
        StudyInstanceUID=source.StudyInstanceUID,
        SeriesInstanceUID=make_uid(kind, identity, previous, "series"),
        PatientID=source.PatientID,
        Modality=modality,
    )
    if previous and kind == "sr":
        reference = Dataset()
        reference.ReferencedSOPInstanceUID = previous
        dataset.PredecessorDocumentsSequence = [reference]
    return dataset
