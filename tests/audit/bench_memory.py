"""The coordinator's memory over many studies: python -m tests.audit.bench_memory FOLDER [COUNT]

Each study is one tiny file. The audit is the real one, with worker processes, but results are
drawn at random instead of analyzed. The archive has faults, so its report is worth a look too.
"""

import io
import random
import resource
import sys
import threading
import time
from pathlib import Path

import psutil
from rich.progress import Progress

from dicom_sr import (
    CHECKS,
    Check,
    Composition,
    SeriesResult,
    SliceMeasures,
    Status,
    StudyResult,
    Verdict,
)
from service.audit.analysis import Analyzed
from tests.audit import stand_in
from tests.audit.archive import series


def generate(root, count):
    """Patches the bytes of one file, which is many times faster than encoding each."""
    marks = {
        "StudyInstanceUID": "2.25.1000000001",
        "SeriesInstanceUID": "2.25.2000000002",
        "PatientID": "PPPPPPPP",
        "AccessionNumber": "AAAAAAAA",
        "StudyDate": "19991231",
        "StationName": "SSSS",
        "EthnicGroup": "EEEEEEEE",
    }
    content = io.BytesIO()
    series("template", slices=1, **marks)[0].save_as(content, enforce_file_format=True)
    for number in range(count):
        draw = random.Random(number)
        patient, station, month = number // 2, draw.randrange(12), draw.randrange(48)
        values = [
            f"2.25.1{number:09}",
            f"2.25.2{number:09}",
            f"P{patient:07}",
            f"A{number:07}",
            f"{2021 + month // 12}{month % 12 + 1:02}15",
            f"CT{station:02}",
            f"Group {'AABC'[patient % 4]} ",
        ]
        data = content.getvalue()
        for mark, value in zip(marks.values(), values, strict=True):
            data = data.replace(mark.encode(), value.encode())
        folder = root / f"{number // 100:04}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}-{station}-{month}").write_bytes(data)


def analyze(files, settings, out_dir):
    number, station, month = map(int, files[0].name.split("-"))
    patient, draw = random.Random(number // 2), random.Random(-number)
    male, age, kg = (
        patient.random() < 0.5,
        patient.randint(20, 90),
        patient.lognormvariate(4.35, 0.2),
    )
    typed = float(round(kg))
    if station == 3 and month >= 30:
        typed = float(round(kg * 2.2))
    elif station == 7:
        typed = 70.0 if draw.random() < 0.6 else None
    estimate = round(kg * draw.lognormvariate(0, 0.08), 1)
    low, high = round(estimate * 0.78), round(estimate * 1.28)
    verdict = Verdict.PLAUSIBLE if typed and low <= typed <= high else Verdict.IMPLAUSIBLE
    checks = {name: Check(verdict=Verdict.NOT_ASSESSED, reason="No model") for name in CHECKS}
    checks["weight"] = Check(
        verdict=verdict if typed else Verdict.MISSING,
        header=typed,
        estimate=estimate,
        low=low,
        high=high,
        reason="Outside the range" if verdict is Verdict.IMPLAUSIBLE else None,
    )
    checks["age"] = Check(verdict=Verdict.NOT_ASSESSED, header=float(age))
    checks["sex"] = Check(verdict=Verdict.PLAUSIBLE, header="FM"[male], estimate="FM"[male])
    l3 = SliceMeasures(
        z_mm=0.0,
        muscle_area_cm2=round(draw.gauss(60 + 45 * male + kg - age / 3, 12), 1),
        muscle_density_hu=round(draw.gauss(60 - age / 2.5, 6), 1),
    )
    measured = Composition(l3=l3, tissue_model=stand_in.MODEL, level_model=stand_in.MODEL)
    found = SeriesResult(
        series_uid=f"2.25.2{number:09}",
        status=Status.ANALYZED,
        checks=checks,
        composition=measured if draw.random() < 0.1 else None,
    )
    return Analyzed(StudyResult(study_uid=f"2.25.1{number:09}", series=(found,)))


def watch(progress, count, done):
    """Prints the resident memory at each tenth of each stage."""
    printed = set()
    while not done.wait(0.5):
        for task in progress.tasks[-1:]:
            if (step := (task.description, task.completed * 10 // count)) not in printed:
                printed.add(step)
                resident_mb = psutil.Process().memory_info().rss / 2**20
                print(
                    f"{task.description:16} {task.completed:7.0f} {resident_mb:6.1f} MB", flush=True
                )


def main(folder, count):
    from service.audit.options import Audit
    from service.audit.run import run_audit
    from service.settings import Settings
    from tests.audit import bench_memory

    if not (folder / "archive").exists():
        generate(folder / "archive", count)
    progress, done = Progress(disable=True), threading.Event()
    threading.Thread(target=watch, args=[progress, count, done], daemon=True).start()
    plan = Audit(source=str(folder / "archive"), out=folder / "audit", workers=4)
    started = time.process_time()
    summary = run_audit(
        plan, Settings(), progress=progress, analyze=bench_memory.analyze, warm_up=stand_in.warm_up
    )
    done.set()
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    cpu_ms = 1000 * (time.process_time() - started) / count
    print(f"{summary.studies} studies, {summary.failed} failed, peak {peak_mb:.0f} MB")
    print(f"Coordinator CPU: {cpu_ms:.1f} ms a study")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 100_000)
