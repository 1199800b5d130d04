"""Write findings as DICOM: the SR, the SEG and the summary image."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydicom import Dataset

import dicom_sr
from dicom_sr import Provenance, SourceFrame, Status
from service.analysis import panels
from service.analysis.findings import Best, Findings
from service.imaging.frames import Frame


def _source(frame: Frame) -> SourceFrame:
    return SourceFrame(frame.dataset, frame.frame_number)


def _seg(best: Best, provenance: Provenance) -> Dataset | None:
    frames, labels = best.volume.to_source(best.measured.labels)
    if not labels.any():
        return None
    sources = [_source(frame) for frame in frames]
    return dicom_sr.build_seg(sources, labels, best.measured.composition, provenance)


def write_objects(
    findings: Findings,
    sources: Mapping[str, Sequence[Dataset]],
    provenance: Provenance,
    predecessor: Dataset | None,
    folder: Path,
) -> dict[str, Path]:
    """Nothing is written for a study in which no series was analyzed."""
    result, best = findings.result, findings.best
    analyzed = [one.series_uid for one in result.series if one.status is Status.ANALYZED]
    if not analyzed:
        return {}
    shown = best.volume.stack.series_uid if best else analyzed[0]
    seg = _seg(best, provenance) if best else None
    l3 = best.landmarks.indices.get("L3") if best else None
    l3_frame = _source(best.volume.frame_at(l3)) if best and l3 is not None else None
    views = (panels.axial(best), panels.sagittal(best)) if best else ()
    picture = dicom_sr.summary_picture(result, shown, *views)
    picture.save(folder / "summary.png", compress_level=1)
    datasets = {
        "sr": dicom_sr.build_sr(
            result,
            {shown: sources[shown], **sources},
            provenance,
            seg=seg,
            l3_frame=l3_frame,
            predecessor=predecessor,
        ),
        "seg": seg,
        "summary": dicom_sr.build_summary(picture, sources[shown][0], provenance),
    }
    paths = {}
    for kind, dataset in datasets.items():
        if dataset is not None:
            paths[kind] = folder / f"{kind}.dcm"
            dataset.save_as(paths[kind], enforce_file_format=True)
    return paths
