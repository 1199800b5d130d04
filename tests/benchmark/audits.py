"""An audit with one worker and with two, and its tables and report alone."""

from service.audit.options import Audit
from service.audit.run import run_audit
from service.settings import Settings
from tests.audit import bench_memory, stand_in
from tests.benchmark.inputs import ABDOMEN, emptied, new_study
from tests.benchmark.timing import HABITUS, run, show
from tests.dicom_factory import read_series, write_series


def _audit(work, source, workers):
    out = emptied(work / "audit")
    return run(HABITUS, "audit", source, "--out", out, "--workers", workers, OMP_NUM_THREADS=1)


def scaling(work):
    """An audit of 2 studies takes as long to start and to report as one of 12."""
    archive, sizes = work / "studies", {"first": 2, "further": 10}
    if not archive.exists():
        series = read_series(ABDOMEN)
        for name, studies in sizes.items():
            for number in range(studies):
                write_series(new_study(series), archive / name / str(number))
    whole, further = {}, {}
    for workers in (1, 2):
        whole[workers], megabytes = _audit(work, archive, workers)
        ratio = f"{whole[1] / whole[workers]:.2f} times one worker"
        show(f"Audit of 12 studies, {workers} worker(s)", whole[workers], megabytes, ratio)
        further[workers] = whole[workers] - _audit(work, archive / "first", workers)[0]
        ratio = f"{further[1] / further[workers]:.2f} times one worker"
        show("  less an audit of 2, for the rate after start-up", further[workers], ratio=ratio)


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
