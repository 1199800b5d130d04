"""Fetches from a PACS the series of one study that the analysis will use."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from service.analysis.selection import select
from service.analysis.settings import SelectionRules
from service.audit import filters
from service.audit.options import Audit
from service.audit.sources.archive import Answer, Archive, place
from service.audit.studies import (
    SERIES_FACTS,
    Facts,
    Series,
    Study,
    count_of,
    dataset_of,
    header_facts,
)
from service.errors import HabitusError
from service.imaging.content import check_content, modality_of
from service.imaging.errors import ImagingError
from service.imaging.files import read_instances
from service.node.delivery.transport import BusyError, UnreachableError

_IMAGE_COUNT = "NumberOfSeriesRelatedInstances"
# A series is left where it is if these images of it, by position, are all unusable.
_SAMPLED = (1 / 2, 1 / 6, 5 / 6)
_UID = re.compile(r"[0-9]+(\.[0-9]+)*")


def find_series(archive: Archive, study: Study) -> Answer:
    """The cap on answers holds for series too, so they are counted against the study's number."""
    if not _UID.fullmatch(study.key):
        raise HabitusError("The StudyInstanceUID is not a valid UID")
    keys = dict.fromkeys((*SERIES_FACTS, _IMAGE_COUNT), "") | {"StudyInstanceUID": study.key}
    answer = archive.find("SERIES", keys)
    expected = count_of(study.facts, "NumberOfStudyRelatedSeries") or 1
    return replace(answer, cut=answer.cut or len(answer.matches) < expected)


def retrieve_study(
    archive: Archive, study: Study, audit: Audit, rules: SelectionRules, folder: Path
) -> Iterator[Series]:
    """Every series, with its files in `folder` or else the reason why it has none."""
    listed = find_series(archive, study)
    if listed.cut:
        archive.retrieve([study.key], folder)
        if not any(folder.iterdir()):
            raise BusyError("The PACS sent no image of the study")
        yield from (_arrived({}, series) for series in sorted(folder.iterdir()))
        return
    for facts in listed.matches:
        try:
            yield _retrieve_series(archive, study.key, facts, audit, rules, folder)
        except (BusyError, UnreachableError) as error:
            yield Series(facts, fault=str(error))


def _retrieve_series(
    archive: Archive, study: str, facts: Facts, audit: Audit, rules: SelectionRules, folder: Path
) -> Series:
    if reason := filters.left_out(audit, facts):
        return Series(facts, skipped=reason)
    uids = [study, facts.get("SeriesInstanceUID", "")]
    if not _UID.fullmatch(uids[1]):
        return Series(facts, skipped="The SeriesInstanceUID is not a valid UID")
    count, target = count_of(facts, _IMAGE_COUNT), place(folder, uids[1])
    try:
        if count is not None and count <= len(_SAMPLED):
            unused = _unused_by_index(archive, uids, facts, count)
        else:
            unused = _unused_by_samples(archive, uids, facts, audit, rules, folder)
    except BusyError:  # Not every archive answers for single images.
        unused = None
    shutil.rmtree(target, ignore_errors=True)
    if unused:
        return unused
    archive.retrieve(uids, folder)
    if not target.exists():
        raise BusyError("The PACS sent no image of the series")
    series = _arrived(facts, target)
    if count is not None and len(series.paths) < count:
        note = f"The PACS lists {count} images, but sent {len(series.paths)}"
        return replace(series, notes=(note,))
    return series


def _find_images(archive: Archive, uids: Sequence[str], *keywords: str) -> Sequence[Facts]:
    keys = {"StudyInstanceUID": uids[0], "SeriesInstanceUID": uids[1], "SOPInstanceUID": ""}
    return archive.find("IMAGE", keys | dict.fromkeys(keywords, "")).matches


def _unused_by_index(
    archive: Archive, uids: Sequence[str], facts: Facts, count: int
) -> Series | None:
    """A localizer or a dose page is too short to sample, but the archive may know its type."""
    images = _find_images(archive, uids, "SOPClassUID", "ImageType")
    reasons = [_unusable_type(image) for image in images]
    unused = reasons and all(reasons) and len(reasons) >= count
    return Series(facts, skipped=reasons[0]) if unused else None


def _unusable_type(image: Facts) -> str | None:
    header = dataset_of(image)
    try:
        if "SOPClassUID" in image:
            modality_of(header)
        # The further rules for CT need more of the header than an archive indexes.
        check_content(header, "MR")
    except ImagingError as error:
        return str(error)
    return None


def _unused_by_samples(
    archive: Archive,
    uids: Sequence[str],
    facts: Facts,
    audit: Audit,
    rules: SelectionRules,
    folder: Path,
) -> Series | None:
    """Put single images to the analysis's own rules, which need their orientation and pixels."""
    images = sorted(
        (count_of(image, "InstanceNumber") or 0, image["SOPInstanceUID"])
        for image in _find_images(archive, uids, "InstanceNumber")
        if _UID.fullmatch(image.get("SOPInstanceUID", ""))
    )
    if (len(images) <= len(_SAMPLED) and _IMAGE_COUNT not in facts) or not images:
        return None
    reasons: set[str] = set()
    for sop_uid in dict.fromkeys(images[int(at * len(images))][1] for at in _SAMPLED):
        archive.retrieve([*uids, sop_uid], folder)
        found, _ = read_instances([place(place(folder, uids[1]), sop_uid)])
        if not found:
            return None
        facts = {**facts, **header_facts(found[0].dataset)}
        if reason := filters.left_out(audit, facts):
            return Series(facts, skipped=reason)
        selection = select(found, rules.model_copy(update={"min_slices": 1}))
        reasons |= {skipped.reason for skipped in selection.skipped}
        if selection.eligible or len(reasons) > 1:
            return None
    return Series(facts, skipped=reasons.pop())


def _arrived(facts: Facts, folder: Path) -> Series:
    paths = sorted(folder.iterdir())
    for path in paths:
        if found := read_instances([path])[0]:
            facts = {**facts, **header_facts(found[0].dataset)}
            break
    return Series(facts, tuple(map(str, paths)))
