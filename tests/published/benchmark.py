"""The authors' code and ours, side by side at full size, with the same random weights and input.

    HABITUS_TEST_DATA=... python -m tests.published.benchmark WORK_DIR [body-stats] [tissue]

Each side runs in a process of its own, on OMP_NUM_THREADS threads, from uncompressed files to its
answer: NIfTI for TotalSegmentator, DICOM for us. `load` is the work that a node does once.
TotalSegmentator loads its folds in every call, so that is in its `run`. Memory is the peak of the
whole process, as Linux counts it.
"""

import json
import os
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import numpy as np

SLICES, STEP_MM, PIXEL_MM = 807, 0.8, 0.74


@contextmanager
def timed(figures, name):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    figures[f"{name}_s"] = round(time.perf_counter() - wall, 2)
    figures[f"{name}_cpu_s"] = round(time.process_time() - cpu, 2)
    peak_kb = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    figures["peak_mb"] = int(peak_kb) // 1024


def stack_in(folder):
    from service.analysis.selection import SelectionRules, select
    from service.imaging.files import find_files, read_instances

    return select(read_instances(find_files([folder]))[0], SelectionRules()).eligible[0]


def prepare(work, kind):
    """512x512x807 at 0.8 mm for body stats. For tissue, one slice at 0.74 mm, or four tiles."""
    import nibabel as nib

    from models.published.importer import import_model
    from tests.dicom_factory import make_series, write_series
    from tests.published import checkpoints

    data, folder = Path(os.environ["HABITUS_TEST_DATA"]), work / kind
    hu = stack_in(data / "series" / "abdomen-ct").load().astype(np.int16)
    if kind == "tissue":
        np.save(work / "slice.npy", hu[len(hu) // 2][None])
    elif not (work / "scan.nii").exists():
        hu = hu[np.linspace(0, len(hu) - 1, SLICES).round().astype(int)]
        write_series(make_series(hu, spacing_mm=(STEP_MM,) * 2, step_mm=STEP_MM), work / "dicom")
        image = nib.Nifti1Image(hu.T, np.diag([-STEP_MM, -STEP_MM, STEP_MM, 1]))
        nib.save(image, work / "scan.nii")
    if folder.exists():
        return
    if kind == "tissue":
        checkpoints.nnunet_folder(folder, checkpoints.duke_plans(data))
    else:
        checkpoints.body_stats_folder(folder, "ct", model="resnet3d_10", crop_size=[240] * 3)
    import_model(kind, folder, work / "models")


def theirs(work, kind):
    figures = {}
    if kind == "tissue":
        from tests.published import references

        with timed(figures, "load"):
            predictor = references.predictor(work / kind)
        with timed(figures, "run"):
            hu = np.load(work / "slice.npy")
            return figures, references.masks(predictor, hu, (5.0, PIXEL_MM, PIXEL_MM))[0]
    import monai.networks.nets  # noqa: F401  (so that importing it is not timed)
    import nibabel as nib
    from totalsegmentator.cnn import predict_all_body_stats_with_cnn

    with timed(figures, "run"):
        image = nib.load(work / "scan.nii")
        found = predict_all_body_stats_with_cnn(image, "ct", model_dir=work / kind, device="cpu")
    return figures, [found[name]["value"] for name in ("weight", "size", "age")]


def ours(work, kind):
    from models.published.imported import Imported
    from models.scan import ArrayScan
    from service.analysis.slices import slices_of

    figures, imported = {}, Imported.read(work / "models")
    with timed(figures, "load"):
        model = imported.tissue() if kind == "tissue" else imported.body_stats("CT")
    with timed(figures, "run"):
        if kind == "tissue":
            scan = ArrayScan(np.load(work / "slice.npy"), np.zeros(1), (PIXEL_MM, PIXEL_MM))
            return figures, next(model.segment(scan, [0]))
        scores = model.scores(slices_of(stack_in(work / "dicom")))
    return figures, [scores[name].mean() for name in ("weight", "height", "age")]


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def offline(work):
    """Keep TotalSegmentator on the CPU, with its usage reporting off."""
    os.environ |= {"TOTALSEG_HOME_DIR": str(work), "CUDA_VISIBLE_DEVICES": ""}
    (work / "config.json").write_text('{"send_usage_stats": false}')


def main(work, kinds):
    work.mkdir(parents=True, exist_ok=True)
    offline(work)
    for kind in kinds:
        apart(prepare, work, kind)
        (slow, expected), (fast, found) = apart(theirs, work, kind), apart(ours, work, kind)
        report = {
            "theirs": slow,
            "ours": fast,
            "times_as_fast": round(slow["run_s"] / fast["run_s"], 2),
            "times_as_fast_by_cpu": round(slow["run_cpu_s"] / fast["run_cpu_s"], 2),
            "share_of_memory": round(fast["peak_mb"] / slow["peak_mb"], 2),
            "load_average": os.getloadavg()[0],
        }
        if kind == "tissue":
            report["agreement"] = float(np.mean(expected == found))
        else:
            report["largest_difference"] = float(np.abs(np.subtract(expected, found)).max())
        print(kind, json.dumps(report, indent=2), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["body-stats", "tissue"])
