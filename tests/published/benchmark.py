"""Every figure of docs/published-models.md.

    HABITUS_TEST_DATA=... python -m tests.published.benchmark [WORK_DIR [PART...]]

The parts are `margins`, `parity`, `body-stats` and `tissue`. The last two run the authors' code and
ours side by side at full size, with the same random weights and input. Each side runs in a process
of its own, on OMP_NUM_THREADS threads, from uncompressed files to its answer: NIfTI for
TotalSegmentator, DICOM for us. `load` is the work that a node does once, and `again` is a second
run. TotalSegmentator loads its folds in every call, so that is in its `run`. Memory is the peak of
the whole process, as Linux counts it. WORK_DIR keeps the inputs and models for the next time.
"""

import json
import os
import re
import shutil
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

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
    from service.analysis.selection import select
    from service.analysis.settings import SelectionRules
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
    if not folder.exists():
        if kind == "tissue":
            checkpoints.nnunet_folder(folder, checkpoints.duke_plans(data))
        else:
            checkpoints.body_stats_folder(folder, "ct", model="resnet3d_10", crop_size=[240] * 3)
        import_model(kind, folder, work / "models")


def scan_in(work, kind):
    from models.scan import ArrayScan
    from service.analysis.slices import slices_of

    if kind == "tissue":
        return ArrayScan(np.load(work / "slice.npy"), np.zeros(1), (PIXEL_MM, PIXEL_MM))
    return slices_of(stack_in(work / "dicom"))


def prepare_int8(work, kind):
    """Only to be timed: random weights need not pass the trial that an import would set."""
    from models.published import int8, store

    slot = store.Slot.TISSUE if kind == "tissue" else store.Slot.BODY_STATS_CT
    if store.read(work / "int8", slot):
        return
    model = store.read(work / "models", slot)
    with store.staging(work / "int8") as staged:
        paths = [Path(shutil.copy(one, staged)) for one in store.files(work / "models", model)]
        store.install(work / "int8", int8.convert(model, paths, [scan_in(work, kind)]), staged)


def theirs(work, kind):
    figures = {}
    if kind == "tissue":
        from tests.published import references

        with timed(figures, "load"):
            predictor = references.predictor(work / kind)
        for name in ("run", "again"):
            with timed(figures, name):
                hu = np.load(work / "slice.npy")
                [found] = references.masks(predictor, hu, (5.0, PIXEL_MM, PIXEL_MM))
        return figures, found
    import monai.networks.nets  # noqa: F401  (so that importing it is not timed)
    import nibabel as nib
    from totalsegmentator.cnn import predict_all_body_stats_with_cnn

    with timed(figures, "run"):
        image = nib.load(work / "scan.nii")
        found = predict_all_body_stats_with_cnn(image, "ct", model_dir=work / kind, device="cpu")
    return figures, [found[name]["value"] for name in ("weight", "size", "age")]


def ours(work, kind, models):
    import scipy.ndimage  # noqa: F401  (so that importing it is not timed)

    import service.analysis.selection
    import service.analysis.slices  # noqa: F401
    from models.published.imported import Imported

    def answer():
        if kind == "tissue":
            return next(model.segment(scan_in(work, kind), [0]))
        scores = model.scores(scan_in(work, kind))
        return [scores[name].mean() for name in ("weight", "height", "age")]

    figures, imported = {}, Imported.read(work / models)
    with timed(figures, "load"):
        model = imported.tissue() if kind == "tissue" else imported.body_stats("CT")
    for name in ("run", "again"):
        with timed(figures, name):
            found = answer()
    return figures, found


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def offline(work):
    """Keep TotalSegmentator on the CPU, with its usage reporting off."""
    os.environ |= {"TOTALSEG_HOME_DIR": str(work), "CUDA_VISIBLE_DEVICES": ""}
    (work / "config.json").write_text('{"send_usage_stats": false}')


def speed(work, kind):
    apart(prepare, work, kind)
    apart(prepare_int8, work, kind)
    slow, expected = apart(theirs, work, kind)
    report = {"theirs": slow}
    for name, models in (("full_precision", "models"), ("int8", "int8")):
        fast, found = apart(ours, work, kind, models)
        report[name] = fast | {
            "times_as_fast": round(slow["run_s"] / fast["run_s"], 2),
            "times_as_fast_by_cpu": round(slow["run_cpu_s"] / fast["run_cpu_s"], 2),
            "times_as_fast_with_load": round(
                (slow.get("load_s", 0) + slow["run_s"]) / (fast["load_s"] + fast["run_s"]), 2
            ),
            "share_of_memory": round(fast["peak_mb"] / slow["peak_mb"], 2),
        }
        if kind == "tissue":
            report[name]["times_as_fast_again"] = round(slow["again_s"] / fast["again_s"], 2)
            report[name]["agreement"] = float(np.mean(expected == found))
        else:
            report[name]["largest_difference"] = float(np.abs(np.subtract(expected, found)).max())
    return report | {"load_average": os.getloadavg()[0]}


def margins():
    from models.published.paper_errors import paper_errors

    return {
        f"{modality} {target}": ", ".join(f"{view} {row.margin}" for view, row in rows.items())
        for modality in ("CT", "MR")
        for target, rows in paper_errors(modality).items()
    }


def parity():
    """The worst of the figures that each parity test records."""
    import pytest

    recorded = defaultdict(list)

    class Recorder:
        def pytest_runtest_logreport(self, report):
            for name, value in report.user_properties:
                recorded[report.head_line.partition("[")[0], name].append(value)

    if pytest.main(["-q", str(Path(__file__).with_name("test_parity.py"))], [Recorder()]):
        raise RuntimeError("A parity test failed")
    return {
        f"{test}: {name}": (min if name == "agreement" else max)(values)
        for (test, name), values in recorded.items()
    }


def main(work, chosen):
    work.mkdir(parents=True, exist_ok=True)
    offline(work)
    parts = {"margins": partial(apart, margins), "parity": partial(apart, parity)}
    parts |= {kind: partial(speed, work, kind) for kind in ("body-stats", "tissue")}
    for name in chosen or parts:
        print(name, json.dumps(parts[name](), indent=2), flush=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        main(Path(sys.argv[1]), sys.argv[2:])
    else:
        with TemporaryDirectory() as folder:
            main(Path(folder), [])
