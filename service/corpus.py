"""A folder of real CT, as the training and evaluation recipes want it."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from models.training.corpus import Series
from service.analysis.selection import SelectionRules, select
from service.imaging.files import Instance, find_files, read_instances
from service.imaging.volume import Volume


def read_corpus(folder: Path) -> list[Series]:
    """Every eligible CT series below the folder, longest first."""
    by_series: defaultdict[str, list[Instance]] = defaultdict(list)
    for instance in read_instances(find_files([folder]))[0]:
        by_series[instance.series_uid].append(instance)
    rules = SelectionRules(modalities=("CT",))
    found = [
        (stack, members[0].patient_id)
        for members in by_series.values()
        for stack in select(members, rules).eligible
    ]
    return [
        Series(
            patient=patient,
            uid=stack.series_uid,
            open=partial(Volume, stack),
            sex=stack.header.sex,
            weight_kg=stack.header.weight,
            vendor=stack.header.vendor,
            kernel_class=stack.header.kernel_class,
            contrast=stack.header.contrast_agent,
        )
        for stack, patient in sorted(
            found, key=lambda one: (-len(one[0].frames), one[0].series_uid)
        )
    ]
