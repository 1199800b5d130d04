"""A small CT study, and an analysis without models that gives it a full result and a real SEG."""

from dataclasses import replace

import numpy as np

import dicom_sr
from dicom_sr import Provenance, SourceFrame, Tissue, Verdict
from service.analysis.output import StudyOutput
from service.imaging.files import read_instances
from service.imaging.stacks import build_stack
from service.imaging.volume import Volume
from tests.dicom_factory import make_series
from tests.dicom_sr import samples
from tests.node.images import make_uid

L3_INDEX, STEP_MM = 3, 10.0


def series(study, count=6, **tags):
    """Fat, with a block of muscle at the front on the patient's right, in pixels twice as tall."""
    hu = np.full((count, 32, 64), -1000.0)
    hu[:, 2:30, 4:60] = -100
    hu[:, 4:14, 8:28] = 50
    tags = {"StudyInstanceUID": make_uid(study), "PatientWeight": 181, **tags}
    return make_series(hu, spacing_mm=(10.0, 5.0), step_mm=STEP_MM, **tags)


def analyze(files, out_dir, settings, predecessor=None):
    """Segments all but the lowest slice. The muscle area is the header's weight."""
    instances, _ = read_instances(files)
    volume, first = Volume(build_stack(instances)), instances[0]
    labels = {
        index: np.uint8(Tissue.MUSCLE) * (volume.slice(index) > 0)
        for index in range(1, len(volume.z_mm))
    }
    weight, l3_mm = float(first.dataset.PatientWeight), L3_INDEX * STEP_MM
    l3 = replace(samples.COMPOSITION.l3, z_mm=l3_mm, muscle_area_cm2=weight)
    composition = replace(samples.COMPOSITION, l3=l3, levels_z_mm={"L3": l3_mm})
    result = samples.study_result(first.study_uid, first.series_uid, composition)
    check = replace(samples.CHECKED["weight"], header=weight)
    if check.low <= weight <= check.high:
        check = replace(check, verdict=Verdict.PLAUSIBLE, reason=None)
    measured = replace(result.series[0], checks={**samples.CHECKED, "weight": check})
    result = replace(result, series=(measured, *result.series[1:]))

    frames, masks = volume.to_source(labels)
    sources = [SourceFrame(frame.dataset, frame.frame_number) for frame in frames]
    identity = f"{first.study_uid} {weight}"
    seg = dicom_sr.build_seg(sources, masks, composition, Provenance(identity, "0"))
    seg.save_as(out_dir / "seg.dcm", enforce_file_format=True)
    samples.PICTURE.save(out_dir / "summary.png")
    (out_dir / "result.json").write_text(dicom_sr.to_json(result))
    return StudyOutput(result, identity, {"seg": out_dir / "seg.dcm"})
