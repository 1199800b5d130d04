"""Results on disk: one folder each, which appears whole or not at all."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from dicom_sr.results import Status, StudyResult
from service.analysis.output import StudyOutput
from service.errors import HabitusError
from service.node import files
from service.node.folder import DataFolder
from service.node.ledger.results import Result
from service.node.ledger.studies import Job

# The names of the spooled files that a result was made from. It outlives them.
_SOURCES = ".sources"


class IncompleteError(HabitusError):
    """A new result would know less than the one that it supersedes."""


def predecessor(
    folder: DataFolder, job: Job, history: Sequence[Result], images: Sequence[Path]
) -> Path | None:
    """The SR that a result made from `images` would supersede."""
    previous = next((result for result in reversed(history) if "sr" in result.files), None)
    if previous is None:
        return None
    report = folder.results / previous.folder / previous.files["sr"]
    sources = report.with_name(_SOURCES)
    if job.allow_partial:
        return report if report.exists() else None
    go_on = f"`habitus retry {job.id} --partial`"
    if not report.exists() or not sources.exists():
        raise IncompleteError(
            f"The files of result {previous.number} are gone. Restore them, or use {go_on}"
        )
    before = set(sources.read_text().split())
    if gone := before - {image.name for image in images}:
        raise IncompleteError(
            f"{len(gone)} of the {len(before)} images behind result {previous.number} are deleted, "
            f"so that result stands. Send the whole study again, or use {go_on}"
        )
    return report


def shelve(
    folder: DataFolder,
    job: Job,
    number: int,
    images: Sequence[Path],
    output: StudyOutput,
    out_dir: Path,
) -> Result:
    """Sync what an analysis wrote to `out_dir`, and move it among the results."""
    (out_dir / _SOURCES).write_text("".join(f"{image.name}\n" for image in images))
    for path in (*out_dir.rglob("*"), out_dir):
        path.chmod(0o700 if path.is_dir() else 0o600)
        files.sync(path)
    # With the digest in its name, a result overwrites no other, even after a ledger is lost.
    digest = hashlib.sha256(output.identity.encode()).hexdigest()[:8]
    name = f"{job.key}/{number}-{digest}"
    target = folder.results / name
    files.make_folder(target.parent)
    if target.exists():
        shutil.rmtree(target)
    files.move(out_dir, target)
    objects = {kind: str(path.relative_to(out_dir)) for kind, path in output.objects.items()}
    return Result(
        study_id=job.id,
        number=number,
        identity=output.identity,
        folder=name,
        files={"json": "result.json", **objects},
        flagged=output.result.flagged,
        reason=None if objects else why_unused(output.result),
    )


def why_unused(result: StudyResult) -> str:
    reasons = [series.reason for series in result.series if series.status is not Status.ANALYZED]
    distinct = dict.fromkeys(reason for reason in (*reasons, *result.notes) if reason)
    return "; ".join(["No series could be used", *distinct]).replace("\0", "")
