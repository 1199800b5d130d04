"""A folder of real DICOM, as the training and evaluation recipes want it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from models.training.corpus import Series
from service.analysis.selection import select
from service.analysis.settings import SelectionRules
from service.errors import HabitusError
from service.imaging.files import Instance, find_files, read_instances
from service.imaging.stacks import Stack
from service.imaging.volume import Volume


@dataclass(frozen=True, kw_only=True)
class CorpusSeries(Series):
    stack: Stack


def read_series(folder: Path) -> dict[str, list[Instance]]:
    """The instances below a folder, by SeriesInstanceUID."""
    by_series: defaultdict[str, list[Instance]] = defaultdict(list)
    for instance in read_instances(find_files([folder]))[0]:
        by_series[instance.series_uid].append(instance)
    if not by_series:
        raise HabitusError(f"No DICOM image was found in {folder}")
    return dict(by_series)


def read_corpus(folder: Path) -> list[CorpusSeries]:
    """Every eligible CT series below the folder, longest first."""
    rules = SelectionRules(modalities=("CT",))
    found = [
        CorpusSeries(
            patient=members[0].patient_id,
            uid=stack.series_uid,
            open=partial(Volume, stack),
            weight_kg=stack.header.weight,
            kernel_class=stack.header.kernel_class,
            stack=stack,
        )
        for members in read_series(folder).values()
        for stack in select(members, rules).eligible
    ]
    return sorted(found, key=lambda one: (-len(one.stack.frames), one.uid))
