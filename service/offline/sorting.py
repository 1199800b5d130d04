"""Sort files into studies by their headers."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from dicom_sr.provenance import is_own
from service.imaging.files import Instance, Unreadable, read_each

# A header takes about 10 kB for each of its frames. The rest are read again with their study.
_KEPT_FRAMES = 10_000


def sort_into_studies(
    files: Iterable[Path],
) -> tuple[dict[str, list[Path | Instance]], list[Unreadable]]:
    """Each study's files by its UID, and the damaged files.

    A damaged file also joins the study whose folder it shares, so that the result mentions it.
    """
    studies: defaultdict[str, list[Path | Instance]] = defaultdict(list)
    in_folder: defaultdict[Path, set[str]] = defaultdict(set)
    damaged, frames = [], 0
    for found in read_each(files):
        if isinstance(found, Unreadable):
            if not found.stray:
                damaged.append(found)
        elif not is_own(found.dataset):
            frames += found.frame_count
            studies[found.study_uid].append(found if frames <= _KEPT_FRAMES else found.path)
            in_folder[found.path.parent].add(found.study_uid)
    for one in damaged:
        if len(neighbours := in_folder[one.path.parent]) == 1:
            studies[min(neighbours)].append(one.path)
    return studies, damaged
