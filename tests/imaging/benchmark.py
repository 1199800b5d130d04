"""Time and peak memory of reading a CT series that is repeated to a given number of slices.

python -m tests.imaging.benchmark FOLDER SLICES [FORM...]
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path
from time import perf_counter, process_time

from pydicom import dcmread, uid

from service.analysis.selection import select
from service.analysis.settings import SelectionRules
from service.imaging.files import find_files, read_instances
from service.imaging.volume import Volume
from tests.dicom_factory import edited, multi_frame, transcoded, write_series

FORMS = {
    "uncompressed": uid.ExplicitVRLittleEndian,
    "jpeg-ls": uid.JPEGLSLossless,
    "jpeg-lossless": uid.JPEGLosslessSV1,
    "jpeg-2000": uid.JPEG2000Lossless,
    "htj2k": uid.HTJ2KLossless,
    "rle": uid.RLELossless,
    "multi-frame": uid.ExplicitVRLittleEndian,
}
_DISTINCT = 8


def write(source, count, form, folder):
    """Neighbours come from different source slices, so their headers differ as real ones do."""
    paths = sorted(source.iterdir())
    distinct = transcoded(map(dcmread, paths[:: len(paths) // _DISTINCT]), FORMS[form])
    x, y, _ = distinct[0].ImagePositionPatient
    series = edited(
        [distinct[index % len(distinct)] for index in range(count)],
        SOPInstanceUID=lambda index: f"2.25.{index + 1}",
        ImagePositionPatient=lambda index: [x, y, index / 2],
        AcquisitionTime=lambda index: f"1200{index / count:09.6f}",
    )
    write_series(multi_frame(series) if form == "multi-frame" else series, folder)


def measure(form, folder):
    start = process_time()
    instances, _ = read_instances(find_files([folder]))
    read = process_time()
    volume = Volume(select(instances, SelectionRules()).eligible[0])
    selected, wall = process_time(), perf_counter()
    indices = range(len(volume.z_mm))
    volume.prefetch(indices)
    for index in indices:
        volume.slice(index)
    cpu_ms, wall_ms = (
        1000 * seconds / len(indices)
        for seconds in (process_time() - selected, perf_counter() - wall)
    )
    # getrusage would count the memory of the parent process.
    peak_kib = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    print(
        f"{form}, {len(indices)} slices: headers {read - start:.2f} s CPU, "
        f"selection {selected - read:.2f} s CPU, "
        f"each slice {cpu_ms:.1f} ms CPU and {wall_ms:.1f} ms wall, peak {peak_kib >> 10} MiB"
    )


def main(source, count, forms):
    for form in forms:
        with tempfile.TemporaryDirectory() as folder:
            write(source, count, form, folder)
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                fresh.apply(measure, (form, Path(folder)))
                fresh.close()
                fresh.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:] or FORMS)
