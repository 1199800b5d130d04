"""The user's own series, on which an int8 model must match full precision."""

from collections import defaultdict
from pathlib import Path

from models.published.description import Description
from models.published.voxels import Slices
from models.scan import Scan
from service.analysis.selection import select
from service.analysis.settings import SelectionRules
from service.analysis.slices import slices_of, unfit
from service.imaging.files import Instance, find_files, read_instances
from service.imaging.volume import Volume

_MOST_STUDIES = 20


def trial_scans(folder: Path, model: Description) -> list[Scan | Slices]:
    """Each study's best series, so that no study both sets the ranges and checks them."""
    studies: defaultdict[str, list[Instance]] = defaultdict(list)
    for instance in read_instances(find_files([folder]))[0]:
        studies[instance.study_uid].append(instance)
    rules = SelectionRules(modalities=(model.modality if model.kind == "body-stats" else "CT",))
    scans: list[Scan | Slices] = []
    for instances in studies.values():
        usable = (one for one in select(instances, rules).eligible if not unfit(one))
        if stack := next(usable, None):
            volume = Volume(stack, cache_bytes=0) if stack.modality == "CT" else None
            scans.append(
                volume if volume and model.kind != "body-stats" else slices_of(stack, volume)
            )
        if len(scans) == _MOST_STUDIES:
            break
    return scans
