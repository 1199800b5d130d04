"""CPU time and peak memory of reading a CT series, repeated to a given number of slices.

python -m tests.imaging.benchmark FOLDER SLICES
"""

import resource
import sys
import tempfile
from pathlib import Path
from time import process_time

from pydicom import dcmread

from service.analysis.selection import SelectionRules, select
from service.imaging.files import find_files, read_instances
from service.imaging.volume import Volume


def main(source, count):
    paths = sorted(source.iterdir())
    with tempfile.TemporaryDirectory() as folder:
        for index in range(count):
            dataset = dcmread(paths[index % len(paths)])
            dataset.SOPInstanceUID = f"2.25.{index + 1}"
            dataset.ImagePositionPatient[2] = index / 2
            dataset.AcquisitionTime = "120000"
            dataset.save_as(Path(folder, str(index)))
        start = process_time()
        instances, _ = read_instances(find_files([Path(folder)]))
        read = process_time()
        volume = Volume(select(instances, SelectionRules()).eligible[0])
        selected = process_time()
        for index in range(count):
            volume.slice(index)
    print(
        f"headers {read - start:.2f} s, selection {selected - read:.2f} s, "
        f"slices {process_time() - selected:.1f} s, "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
