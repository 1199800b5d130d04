"""An audit with one worker and with two, and its tables and report alone."""

from service.audit.options import Audit
from service.audit.run import run_audit
from service.settings import Settings
from tests.audit import bench_memory, stand_in
from tests.benchmark.inputs import ABDOMEN, emptied, new_study
from tests.benchmark.timing import HABITUS, run, show
from tests.dicom_factory import read_series, write_series


def _audit(work, source, workers):
    """Reading the memory costs CPU, which only a run that fills both cores pays for."""
    command = HABITUS, "audit", source, "--out", emptied(work / "audit"), "--workers", workers
    return run(*command, watch_seconds=3, OMP_NUM_THREADS=1)


def scaling(work):
    """Start-up and the report take the same time with any number of workers."""
    archive = work / "archive"
    if not archive.exists():
        series = read_series(ABDOMEN)
        for number in range(48):
            write_series(new_study(series), archive / str(number // 12) / str(number))
    for studies, source in ((12, archive / "0"), (48, archive)):
        seconds = {}
        for workers in (1, 2):
            seconds[workers], megabytes = _audit(work, source, workers)
            ratio = f"{seconds[1] / seconds[workers]:.2f} times one worker"
            show(
                f"Audit of {studies} studies, {workers} worker(s)",
                seconds[workers],
                megabytes,
                ratio,
            )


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
