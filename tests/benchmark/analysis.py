"""One study, by `habitus analyze` and on a warm node."""

import statistics
import time
from functools import partial

from pydicom import uid

from service.node.ledger import reports
from service.node.ledger.schema import FINAL
from service.node.status import existing_ledger
from service.settings import load_settings
from tests.benchmark.inputs import ABDOMEN, SERIES, abdomen_as, emptied, new_study, thin_slices
from tests.benchmark.timing import HABITUS, median, show
from tests.dicom_factory import multi_frame, read_series, transcoded, write_series
from tests.peers import DEADLINE_SECONDS, NodeProcess, StoreScp, storescu
from tests.published import benchmark as published


def analyze(work, *arguments):
    return median(3, HABITUS, "analyze", *arguments, "--out", work / "out")


def warm_node(work, change):
    """From the end of the sender's association until the PACS has every object."""
    series, times = change(read_series(ABDOMEN)), []
    with (
        StoreScp(emptied(work / "pacs")) as pacs,
        NodeProcess(emptied(work / "node"), send_to=[pacs.address], quiet_seconds=0) as node,
        existing_ledger(load_settings(node.config)) as (folder, ledger),
    ):
        for delivered in range(0, 18, 3):
            files = write_series(study := new_study(series), emptied(work / "sent"))
            storescu(node.port, *files)
            began, state = time.perf_counter(), None
            while state not in FINAL and time.perf_counter() - began < DEADLINE_SECONDS:
                time.sleep(0.005)
                # A look at the ledger takes enough from two cores to show in the figure.
                if len(pacs.files()) == delivered + 3:
                    with ledger.read() as db:
                        state = reports.find(db, folder, study[0].StudyInstanceUID)[0].state
            times.append(time.perf_counter() - began)
            assert state == "done", node.log
    return statistics.median(times[1:])


def beside_totalsegmentator(work):
    files = thin_slices(work)
    published.offline(work)
    peer, _ = published.apart(published.theirs, work, "body-stats")
    show("TotalSegmentator's body stats, 807 slices, after imports", peer["run_s"], peer["peak_mb"])
    seconds, megabytes = analyze(work, files)
    ratio = f"{peer['run_s'] / seconds:.1f} times as fast"
    show("habitus analyze, 807 slices", seconds, megabytes, ratio)
    for name, change in {
        "uncompressed": list,
        "JPEG-LS": partial(transcoded, syntax=uid.JPEGLSLossless),
    }.items():
        seconds = warm_node(work, change)
        share = f"{seconds / peer['run_s']:.3f} of TotalSegmentator's time"
        show(f"Warm node, 170 slices, {name}, complete to delivered", seconds, ratio=share)


def other_inputs(work):
    j2k = abdomen_as(partial(transcoded, syntax=uid.JPEG2000Lossless), work / "j2k")
    for name, arguments in {
        "170 slices, JPEG-LS": [ABDOMEN],
        "170 slices, JPEG 2000": [j2k],
        "170 slices, one multi-frame file": [abdomen_as(multi_frame, work / "multi-frame")],
        "170 slices, JPEG-LS, --all-slices": [ABDOMEN, "--all-slices"],
        "30 slices, chest": [SERIES / "chest-ct-soft"],
        "MR, no imported model": [SERIES / "abdomen-mr"],
    }.items():
        show(f"habitus analyze, {name}", *analyze(work, *arguments))
