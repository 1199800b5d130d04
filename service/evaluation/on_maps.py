"""The built-in models' figures on SAROS maps, each painted as a CT and run through the models."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from models.builtin.bundle import BuiltinModels, Examination
from models.builtin.patient import View, view_of
from models.builtin.survey import Anatomy
from models.composition import areas
from models.estimates import Estimate
from models.grid import PIXEL_MM
from models.regions import TissueLabel, tissues
from models.scan import ArrayScan, nearest
from models.training import calibrate, tables
from models.training.corpus import Series
from models.training.observations import Observation
from models.training.painted import painted_scan
from models.training.saros import Case
from models.vertebrae import NAMES, coverage, known_positions_mm

_TEST = "SAROS test split, painted"
_NEAR_A_CENTRE_MM = 45.0
# Mean adult heights in the United States, where both check-only cohorts are from.
_HEIGHT_M = {True: 1.754, False: 1.613}


def _weight(cohort: str, case: str, kg: float, estimate: Estimate) -> Observation:
    return Observation("weight, kg", cohort, case, kg, estimate.value, estimate.low, estimate.high)


def coverage_ends(
    centres: Mapping[str, float], anatomy: Anatomy, estimate: Estimate, cohort: str, case: str
) -> Iterator[Observation]:
    """How many vertebrae each end is off by, for the ends that lie near a labelled centre."""
    said = str(estimate.value).split("-") if estimate.value else [None, None]
    ends_mm = anatomy.z_mm[[-1, 0]]
    truths = coverage(*known_positions_mm(centres, ends_mm[::-1]))
    for end, z_mm, name, truth in zip(("top", "bottom"), ends_mm, said, truths, strict=True):
        if min(abs(one - z_mm) for one in centres.values()) < _NEAR_A_CENTRE_MM:
            off = float(NAMES.index(name) - NAMES.index(truth)) if name else None
            yield Observation(f"coverage {end} offset, levels", cohort, case, 0.0, off)


def on_test_split(
    case: Case, centres: Mapping[str, float], models: BuiltinModels
) -> Iterator[Observation]:
    scan = painted_scan(case)
    seen = models.examine(scan)
    sex, anatomy = "M" if case.male else "F", seen.survey.anatomy
    yield Observation("sex", _TEST, case.id, sex, seen.estimates["sex"].value)
    if (said := seen.estimates["sex"]).value and not said.doubt:
        verdict = "plausible" if said.value == sex else "implausible"
        yield Observation("sex verdict", _TEST, case.id, "plausible", verdict)
    if centres:
        yield from coverage_ends(centres, anatomy, seen.estimates["coverage"], _TEST, case.id)
    whole_kg = seen.estimates["weight"].value
    if isinstance(whole_kg, float) and (chest := calibrate.cropped(scan, anatomy, View.CHEST)):
        cohort = "proxy: test split cropped to the chest, against the whole scan's estimate"
        yield _weight(cohort, case.id, whole_kg, models.examine(chest).estimates["weight"])


def known_weights(
    cases: Sequence[Case], data: Path, corpus: Sequence[Series], models: BuiltinModels
) -> Iterator[Observation]:
    """Every patient is left out of the fit that estimates them. The spread is the shipped one."""
    patients = calibrate.weighed(cases, tables.weights_kg(data), corpus, models.anatomy)
    table = {case.patient for case in cases}
    for one, kg in zip(patients, calibrate.left_out_kg(patients).tolist(), strict=True):
        source = "TCGA-LIHC, painted" if one.patient in table else "corpus slices, real CT"
        spread = models.calibration.weight.spread[one.view]
        estimate = Estimate(kg, kg / spread, kg * spread)
        yield _weight(f"{source}, leave one out", one.patient, one.kg, estimate)


def _l3_areas(case: Case, scan: ArrayScan, seen: Examination) -> tuple[float, float]:
    """Muscle and fat in cm2, from the map's own regions."""
    at = nearest(scan.z_mm, float(seen.survey.anatomy.positions.z_at(np.zeros(1))[0]))
    hu = scan.slice(at)
    labels = tissues(np.pad(case.regions()[at], (len(hu) - case.codes.shape[1]) // 2), hu)
    found = areas(labels, hu, (PIXEL_MM, PIXEL_MM))
    return found[TissueLabel.MUSCLE], float(found.size[TissueLabel.SAT :].sum())


def check_only(cases: Sequence[Case], data: Path, models: BuiltinModels) -> Iterator[Observation]:
    """Two tables that nothing is fitted on. Neither has both a scan and a weight.

    KiTS has BMI, which an average height turns into a weight. HNSCC has L3 areas, which reach a
    weight through the plane that best predicts our own estimates from the KiTS cases' areas.
    """
    bmi = tables.by_case(data / "tables" / "kits-bmi.csv", "bmi")
    rows, ours = [], []
    for case in (one for one in cases if one.id in bmi):
        seen = models.examine(scan := painted_scan(case))
        estimate, kg = seen.estimates["weight"], bmi[case.id] * _HEIGHT_M[case.male] ** 2
        yield _weight("proxy: KiTS BMI at average height, painted", case.id, kg, estimate)
        if estimate.value and view_of(seen.survey.anatomy) is View.ABDOMEN:
            rows.append((1, case.male, *_l3_areas(case, scan, seen)))
            ours.append(float(estimate.value))
    plane = np.linalg.lstsq(np.array(rows), np.array(ours))[0]
    for number, row in enumerate(tables.read_rows(data / "tables" / "hnscc-l3-weight.csv")):
        sizes = (float(row[f"pre_l3_{tissue}_cm2"]) for tissue in ("muscle", "adipose"))
        estimate = Estimate(float(plane @ (1, row["sex"] == "Male", *sizes)))
        yield _weight("proxy: HNSCC L3 areas", str(number), float(row["weight_pre_kg"]), estimate)
