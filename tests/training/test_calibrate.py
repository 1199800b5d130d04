import math
from dataclasses import replace

import numpy as np
import pytest

from dicom_sr import SeriesResult, Status, StudyResult, to_json
from models.estimates import Estimate, ModelId
from models.published import site_weight, store
from models.published.description import BodyStatsDescription, Evidence, Intensity
from models.published.imported import Imported
from models.published.paper_errors import paper_errors
from models.published.store import Slot
from models.published.targets import OUTPUTS, Target, View
from models.training.evidence import UnprovenError, fit_class, fit_number
from service.analysis.active import ActiveModels
from service.analysis.checks import run_checks
from service.audit.extent import Extent
from service.audit.rows import result_row
from service.audit.tables import tables
from service.errors import HabitusError
from service.imaging.files import read_instances
from service.imaging.header import Header
from service.imaging.stacks import build_stack
from service.imaging.volume import Volume
from tests.training.cohort import write_patient


def series_of(header, model, **estimates):
    stamped = {name: replace(one, model=model) for name, one in estimates.items()}
    checks = run_checks("CT", header, stamped)
    return SeriesResult(series_uid="2.25.1", status=Status.ANALYZED, checks=checks)


def weighed(model, count, factor=1.1, coverage="T8-L5"):
    """Estimates `factor` times too high, give or take 4%. Every tenth header is in pounds."""
    random = np.random.default_rng(0)
    for number, kg in enumerate(random.uniform(50, 110, count).round(1).tolist()):
        said = kg * factor * math.exp(random.normal(0, 0.04))
        yield series_of(
            Header(weight=kg if number % 10 else kg * 2.2),
            model,
            weight=Estimate(said, said / 1.3, said * 1.3),
            coverage=Estimate(coverage),
        )


def write_results(folder, series, copies=1):
    for number, one in enumerate(series):
        (folder / str(number)).mkdir(parents=True)
        result = StudyResult(study_uid=f"2.25.{number}", series=(one,) * copies)
        (folder / str(number) / "result.json").write_text(to_json(result))
    return folder


def write_audit(folder, series, patients):
    (folder / "scratch").mkdir(parents=True)
    with tables(folder, folder / "scratch") as write:
        for number, one in enumerate(series):
            facts = {"StudyInstanceUID": f"2.25.{number}", "PatientID": str(number % patients)}
            write(result_row(facts, one, (), Extent()))
    return folder


def test_a_fit_holds_99_in_100_new_cases_though_past_headers_are_wrong():
    random = np.random.default_rng(0)
    truth = random.uniform(45, 120, 42_000)
    estimate = truth + 3 + random.laplace(0, 3.9, len(truth))
    header = truth[:2000].copy()
    header[::10] *= 2.2
    header[1::50] /= 10
    fit = fit_number(Target.WEIGHT, header, estimate[:2000])
    assert fit.bias == pytest.approx(3, abs=0.3)
    assert (np.abs(estimate - fit.bias - truth)[2000:] > fit.margin).mean() < 0.0125
    assert fit.margin < 22


def test_defaults_and_guesses_prove_nothing():
    truth = np.random.default_rng(0).uniform(45, 120, 600)
    with pytest.raises(UnprovenError, match="like a default"):
        fit_number(Target.WEIGHT, np.where(np.arange(600) % 2, truth, 70), truth + truth % 1)
    with pytest.raises(UnprovenError, match="guess"):
        fit_number(Target.WEIGHT, truth, truth[::-1])


def test_a_class_may_flag_once_it_is_shown_to_be_rarely_wrong():
    header = np.arange(600.0) % 2
    assert fit_class(Target.SEX, header, header).flags
    with pytest.raises(UnprovenError, match="6 of 600"):
        fit_class(Target.SEX, header, np.concatenate([1 - header[:6], header[6:]]))


def test_the_built_in_weight_is_calibrated_listed_and_restored(habitus, builtin, root, tmp_path):
    base = builtin.ids["body"]
    scan = Volume(build_stack(read_instances(write_patient(tmp_path, 0, every=5))[0]))
    before = builtin.examine(scan).estimates
    past = write_results(tmp_path / "past", weighed(base, 260, coverage=before["coverage"].value))
    (past / "result.json").write_text("{")
    assert "is damaged" in habitus("calibrate", past, "--dry-run")
    assert site_weight.read(root) is None

    habitus("calibrate", past)
    after = ActiveModels(builtin, Imported.read(root)).examine(scan).estimates["weight"]
    assert after.value == pytest.approx(before["weight"].value / 1.1, rel=0.01)
    assert 2.5 < math.log(after.high / after.value) / 0.04 < 4
    assert after.model != base == builtin.ids["body"]
    assert f"weight-calibration: habitus-body {after.model.version}" in habitus("models", "list")
    chest = site_weight.read(root).applied(before["weight"], Estimate("T1-L1"))
    assert chest == before["weight"]

    later = weighed(after.model, 260, factor=1, coverage=before["coverage"].value)
    habitus("calibrate", write_audit(tmp_path / "audit", later, patients=260))
    [row] = site_weight.read(root).errors.values()
    assert math.exp(row.bias) == pytest.approx(1.1, abs=0.015)

    habitus("models", "remove", "weight-calibration")
    assert ActiveModels(builtin, Imported.read(root)).ids["body"] == base


def test_a_calibration_of_other_weights_is_not_used(habitus, builtin, root):
    errors = {View.ANY: Evidence(margin=0.1, flags=True)}
    stale = site_weight.SiteWeight(base=ModelId("habitus-body", "0"), errors=errors)
    store.write(root, site_weight.NAME, stale)
    assert ActiveModels(builtin, Imported.read(root)).ids == builtin.ids
    assert "weight-calibration: not used" in habitus("models", "list")


def test_too_few_independent_cases_of_the_active_model_are_refused(
    habitus, builtin, root, tmp_path
):
    base = builtin.ids["body"]
    # Another model's weights, beside the built-in model's coverage.
    mixed = (
        replace(ours, checks={**ours.checks, "weight": theirs.checks["weight"]})
        for ours, theirs in zip(weighed(base, 260), weighed(ModelId("a b", "1"), 260), strict=True)
    )
    for folder in (
        write_audit(tmp_path / "mixed", mixed, patients=260),
        write_results(tmp_path / "series", weighed(base, 60), copies=4),
        write_audit(tmp_path / "patients", weighed(base, 260), patients=100),
        write_audit(tmp_path / "old", weighed(ModelId(base.name, "0"), 260), patients=260),
    ):
        with pytest.raises(HabitusError, match="Nothing was calibrated"):
            habitus("calibrate", folder)
    assert not root.exists()


def test_an_imported_model_gains_flags_only_in_the_view_that_was_shown(habitus, root, tmp_path):
    errors = paper_errors("CT")
    errors[Target.TUBE_CURRENT] = {View.ANY: Evidence(margin=900, flags=False, bias=5)}
    model = BodyStatsDescription(
        kind="body-stats",
        name="ours",
        licence="CC0",
        folds=("0" * 64,),
        intensity=Intensity(),
        modality="CT",
        spacing_mm=2,
        shape=(8, 8, 8),
        outputs=OUTPUTS["CT"],
        errors=errors,
    )
    store.describe(root, model)
    random = np.random.default_rng(0)
    series = (
        series_of(
            Header(tube_current_ma=ma),
            model.id,
            tube_current=Estimate(ma + random.normal(20, 10)),
            coverage=Estimate("C7-L3"),
        )
        for ma in random.uniform(100, 600, 220).tolist()
    )
    habitus("calibrate", write_audit(tmp_path / "audit", series, patients=220))
    fitted = store.read(root, Slot.BODY_STATS_CT)
    table = fitted.errors[Target.TUBE_CURRENT]
    assert [view for view in View if table[view].flags] == [View.ANY]
    assert table[View.ANY].bias == pytest.approx(25, abs=2)
    assert 22 < table[View.ANY].margin < 36
    assert fitted.id != model.id
    assert fitted.errors[Target.WEIGHT] == errors[Target.WEIGHT]
