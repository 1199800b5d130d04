import time

import numpy as np
import pydicom

from dicom_sr import (
    Panel,
    SourceFrame,
    build_seg,
    build_sr,
    build_summary,
    read_sr,
    summary_picture,
)
from tests.dicom_sr.samples import COMPOSITION, PROVENANCE, random_labels, save, study_result


def test_a_real_series_is_encoded_quickly(data, tmp_path):
    paths = sorted((data / "series" / "abdomen-ct").iterdir())
    headers = [pydicom.dcmread(path, stop_before_pixels=True) for path in paths]
    headers.sort(key=lambda header: header.ImagePositionPatient[2])
    frames = [SourceFrame(header) for header in headers[100:145]]
    labels = random_labels(frames)
    series_uid = headers[0].SeriesInstanceUID
    result = study_result(headers[0].StudyInstanceUID, series_uid)
    hu = np.zeros((512, 512), np.float32)
    panels = Panel(hu, (0.9, 0.9), labels[10]), Panel(hu[:170], (3, 0.9), levels={"L3": 60})

    for run in ("first", "second"):
        start = time.process_time()
        seg = build_seg(frames, labels, COMPOSITION, PROVENANCE)
        sr = build_sr(result, {series_uid: headers}, PROVENANCE, seg=seg, l3_frame=frames[10])
        picture = summary_picture(result, series_uid, *panels)
        summary = build_summary(picture, headers[0], PROVENANCE)
        files = [save(dataset, tmp_path) for dataset in (sr, seg, summary)]
        cpu_s = time.process_time() - start
        print(f"{run} run: {cpu_s:.2f} s of CPU, bytes {[file.stat().st_size for file in files]}")

    assert read_sr(pydicom.dcmread(files[0])) == result
    assert cpu_s < 3  # room for a slow machine, but not for an image library or a copy per frame
