"""The real selection, but no models: everybody weighs 60 to 100 kg.

A study's description chooses a fault. With a `journal` folder, each analysis leaves a file there,
and a study described as `hold` waits until the folder has a file called `go`.
"""

import os
import sys
import time
import uuid
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydicom import uid

from dicom_sr import (
    Check,
    Composition,
    Model,
    RangeMeasures,
    SeriesResult,
    SliceMeasures,
    Status,
    StudyResult,
    Verdict,
)
from service.analysis.selection import select
from service.audit.analysis import Analyzed
from service.audit.extent import Extent, extent_of
from service.errors import HabitusError
from service.imaging.files import read_instances
from service.imaging.volume import Volume
from tests.node.images import instance, make_uid, save

MODEL = Model("stand-in", "1")


def warm_up():
    pass


def analyze(files, settings, out_dir, journal=None):
    instances, _ = read_instances(files)
    first = instances[0].dataset
    fault = first.get("StudyDescription")
    if journal:
        (journal / f"{first.AccessionNumber} {os.getppid()} {uuid.uuid4()}").touch()
    while fault == "hold" and not (journal / "go").exists():
        time.sleep(0.05)
    if fault == "crash":
        os._exit(3)
    if fault == "bug":
        raise ValueError(first.PatientID)
    if fault == "refuse":
        raise HabitusError("Not today")
    selection = select(instances, settings.selection)
    series = [_checked(stack) for stack in selection.eligible]
    extent = Extent()
    if series:
        series[0] = replace(series[0], composition=_composition(selection.eligible[0]))
        extent = extent_of(Volume(selection.eligible[0]), series[0].composition)
    series += [
        SeriesResult(series_uid=one.series_uid, status=Status.SKIPPED, reason=one.reason)
        for one in selection.skipped
    ]
    result = StudyResult(study_uid=first.StudyInstanceUID, series=tuple(series))
    objects = {"sr": save(_report(first), out_dir / "sr.dcm")} if out_dir else {}
    return Analyzed(result, objects, (f"{MODEL.name} {MODEL.version}",), extent)


def analyzed(journal):
    """The studies whose analysis has started, once for each time."""
    return sorted(path.name.split()[0].removeprefix("ACC-") for path in journal.glob("ACC-*"))


def _checked(stack):
    kg = stack.header.weight
    verdict = Verdict.PLAUSIBLE if kg and 60 <= kg <= 100 else Verdict.IMPLAUSIBLE
    weight = Check(
        verdict=verdict if kg else Verdict.MISSING,
        header=kg,
        estimate=80.0,
        low=60.0,
        high=100.0,
        unit="kg",
        model=MODEL,
    )
    return SeriesResult(
        series_uid=stack.series_uid,
        status=Status.ANALYZED,
        notes=(f"{len(stack.frames)} images",),
        checks={"weight": weight},
    )


def _composition(stack):
    low_mm, high_mm = map(float, stack.positions_mm[[0, -1]])
    fats = {"sat": 20.0, "vat": 10.0, "muscular_fat": 1.5}
    return Composition(
        l3=SliceMeasures(
            z_mm=low_mm,
            muscle_area_cm2=30.1,
            muscle_density_hu=-4.0,
            **{f"{name}_area_cm2": size for name, size in fats.items()},
        ),
        t12_l4=RangeMeasures(t12_z_mm=high_mm, l4_z_mm=low_mm, muscle_volume_cm3=30.1),
        tissue_model=MODEL,
        level_model=MODEL,
    )


def _report(source):
    return instance(
        uid.Comprehensive3DSRStorage,
        make_uid(source.StudyInstanceUID, "sr"),
        StudyInstanceUID=source.StudyInstanceUID,
        SeriesInstanceUID=make_uid(source.StudyInstanceUID, "sr series"),
        PatientID=source.PatientID,
        Modality="SR",
    )


def in_place_of_the_models(journal=None):
    from service.audit import run

    return partial(run.run_audit, analyze=partial(analyze, journal=journal), warm_up=warm_up)


if __name__ == "__main__":  # The command, with the journal's folder as its first argument.
    from service.audit import run
    from service.cli import main
    from tests.audit import stand_in

    run.run_audit = stand_in.in_place_of_the_models(Path(sys.argv.pop(1)))
    main()
