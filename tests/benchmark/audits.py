"""An audit with one worker and with two, and its tables and report alone."""

from service.audit.options import Audit
from service.audit.run import run_audit
from service.settings import Settings
from tests.audit import bench_memory, stand_in
from tests.benchmark.inputs import ABDOMEN, emptied, new_study
from tests.benchmark.timing import HABITUS, run, show
from tests.dicom_factory import read_series, write_series


def scaling(work, studies=12):
    if not (archive := work / "archive").exists():
        series = read_series(ABDOMEN)
        for number in range(studies):
            write_series(new_study(series), archive / str(number))
    times = {}
    for workers in (1, 2):
        command = ("audit", archive, "--out", emptied(work / "audit"), "--workers", workers)
        times[workers], megabytes = run(HABITUS, *command, OMP_NUM_THREADS=1)
        ratio = f"{times[1] / times[workers]:.2f} times one worker"
        show(f"Audit of {studies} studies, {workers} worker(s)", times[workers], megabytes, ratio)


def report(work):
    """The command run again on a finished audit, whose results were drawn at random."""
    for studies in (20, 3000):
        archive, out = work / f"generated-{studies}", work / f"report-{studies}"
        if not archive.exists():
            bench_memory.generate(archive, studies)
        if not (out / "report.html").exists():
            plan = Audit(source=str(archive), out=out)
            run_audit(plan, Settings(), analyze=bench_memory.analyze, warm_up=stand_in.warm_up)
        figures = run(HABITUS, "audit", archive, "--out", out, "--report-only")
        show(f"habitus audit --report-only, {studies:,} studies", *figures)
