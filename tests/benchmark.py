"""Habitus beside its peers, in one run on a quiet machine.

    HABITUS_TEST_DATA=... python -m tests.benchmark WORK_DIR [start] [analyze] [receive] [audit]

Times are medians of wall time. Memory is the peak of a command's processes together.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from pydicom import uid

from tests.dicom_factory import read_series, transcoded, with_new_uids, write_series
from tests.peers import NodeProcess, StoreScp, storescu
from tests.published import benchmark as published

HABITUS = Path(sys.executable).with_name("habitus")
SERIES = Path(os.environ["HABITUS_TEST_DATA"]) / "series"


def run(*command, threads=None):
    """Seconds, and megabytes with shared pages counted once."""
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([*map(str, command)], stdout=subprocess.DEVNULL, env=environment)
    while True:
        with suppress(psutil.TimeoutExpired):
            assert process.wait(0.25) == 0, command
            return time.perf_counter() - began, peak / 2**20
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(one.memory_full_info().pss for one in family))


def median(rounds, *command):
    seconds, megabytes = zip(*(run(*command) for _ in range(rounds)), strict=True)
    return statistics.median(seconds), max(megabytes)


def show(name, seconds, megabytes=None, ratio=""):
    memory = f"{megabytes:.0f} MB" if megabytes else ""
    print(f"{name:<58}{seconds:7.2f} s {memory:>8}  {ratio}", flush=True)


def new_study(series):
    return with_new_uids(
        series, StudyInstanceUID=uid.generate_uid(None), SeriesInstanceUID=uid.generate_uid(None)
    )


def start(work):
    with NodeProcess(work / "idle") as node:
        pass
    peer, _ = median(5, sys.executable, "-c", "import highdicom")
    show("import highdicom", peer)
    for name, command in {
        "habitus --help": (HABITUS, "--help"),
        "habitus status": (HABITUS, "status", "--config", node.config),
        "import dicom_sr": (sys.executable, "-c", "import dicom_sr"),
    }.items():
        seconds, _ = median(5, *command)
        show(name, seconds, ratio=f"{seconds / peer:.2f} of highdicom's time")


def warm_node(work, series):
    """From the end of the sender's association until the PACS has every object."""
    times = []
    with StoreScp(work / "pacs") as pacs:
        shutil.rmtree(work / "node", ignore_errors=True)
        with NodeProcess(work / "node", send_to=[pacs.address], quiet_seconds=0) as node:
            for _ in range(4):
                shutil.rmtree(work / "sent", ignore_errors=True)
                files = write_series(study := new_study(series), work / "sent")
                storescu(node.port, *files)
                began = time.perf_counter()
                assert node.wait(study[0].StudyInstanceUID).state == "done"
                times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def analyze(work):
    published.offline(work)
    published.apart(published.prepare, work, "body-stats")
    peer, _ = published.apart(published.theirs, work, "body-stats")
    show("TotalSegmentator's body stats, 807 slices, after imports", peer["run_s"], peer["peak_mb"])
    series = read_series(SERIES / "abdomen-ct")
    if not (work / "j2k").exists():
        write_series(transcoded(series, uid.JPEG2000Lossless), work / "j2k")
    for name, arguments in {
        "807 slices": [work / "dicom"],
        "170 slices, JPEG-LS": [SERIES / "abdomen-ct"],
        "170 slices, JPEG 2000": [work / "j2k"],
        "170 slices, JPEG-LS, --all-slices": [SERIES / "abdomen-ct", "--all-slices"],
        "30 slices, chest": [SERIES / "chest-ct-soft"],
        "MR, no imported model": [SERIES / "abdomen-mr"],
    }.items():
        seconds, megabytes = median(3, HABITUS, "analyze", *arguments, "--out", work / "out")
        ratio = f"{peer['run_s'] / seconds:.1f} times as fast" if "807" in name else ""
        show(f"habitus analyze, {name}", seconds, megabytes, ratio)
    seconds = warm_node(work, series)
    share = f"{seconds / peer['run_s']:.3f} of TotalSegmentator's time"
    show("Warm node, 170 slices, complete to delivered", seconds, ratio=share)


def receive(_):
    subprocess.run([sys.executable, "-m", "tests.bench_receive"], check=True)


def audit(work, studies=12):
    if not (work / "archive").exists():
        series = read_series(SERIES / "abdomen-ct")
        for number in range(studies):
            write_series(new_study(series), work / "archive" / str(number))
    times = {}
    for workers in (1, 2):
        shutil.rmtree(work / "audit", ignore_errors=True)
        command = ("audit", work / "archive", "--out", work / "audit", "--workers", workers)
        times[workers], megabytes = run(HABITUS, *command, threads=1)
        ratio = f"{times[1] / times[workers]:.2f} times one worker"
        show(f"Audit of {studies} studies, {workers} worker(s)", times[workers], megabytes, ratio)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["HABITUS_MODELS_DIR"] = str(folder / "no-models")
    for part in (start, analyze, receive, audit):
        if part.__name__ in (sys.argv[2:] or [part.__name__]):
            part(folder)
