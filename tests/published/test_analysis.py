"""Imported models, from a study's files to its JSON and SR."""

import math
import shutil

import numpy as np
import pytest
from pydicom import dcmread

import dicom_sr
from models.estimates import Estimate
from models.published import store
from models.published.body_stats import estimates
from models.published.description import BodyStatsDescription, Evidence, Intensity
from models.published.imported import Imported
from models.published.importer import import_model
from models.published.paper_errors import margin, paper_errors
from models.published.targets import OUTPUTS, TRAINING_NAMES, Target, View
from models.published.vertebrae import Vertebrae, largest_slices
from models.scan import nearest
from models.vertebrae import POSITION_MM
from service.analysis.checks import run_checks
from service.analysis.settings import AnalysisSettings
from service.analysis.study import analyze_study, examine_study
from service.errors import HabitusError
from service.imaging.header import Header
from service.imaging.kernels import Vendor
from service.imaging.volume import Volume
from tests.dicom_factory import edited, read_series, write_series
from tests.published import checkpoints
from tests.published.test_import import threshold_model

SURE = {
    "PatientSex_01": 1.0,
    "Manufacturer_int": 0.0,
    "contrast": 1.0,
    "ConvolutionKernel": 31.0,
    "verte_upper": 16,
    "verte_lower": 24,
    "mr_sequence_int": 2,
}


def files(data, name):
    return sorted((data / "series" / name).iterdir())


def series_of(paths, **settings):
    return examine_study(paths, AnalysisSettings(**settings))[0].result.series[0]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """A models folder whose body-stats models always say 80 kg, 172 cm, 55 years and `SURE`."""
    base = tmp_path_factory.mktemp("both")
    for name in ("ct", "mr"):
        folder = checkpoints.body_stats_folder(base / name, name, says=SURE, crop_size=[16] * 3)
        import_model("body-stats", folder, base / "models")
    return base / "models"


def test_mr_is_assessed_from_the_moment_its_model_is_imported(both, data, root, tmp_path):
    paths, settings = files(data, "abdomen-mr"), AnalysisSettings()
    before = analyze_study(paths, tmp_path / "before", settings)
    for check in before.result.series[0].checks.values():
        assert check.verdict == "not_assessed"
        assert "models import body-stats" in check.reason

    shutil.copytree(both, root)
    after = analyze_study(paths, tmp_path / "after", settings)
    [series] = after.result.series
    assert all(check.estimate is not None for check in series.checks.values())
    assert (series.checks["weight"].verdict, series.checks["weight"].low) == ("implausible", 60)
    assert series.checks["mr_sequence"].estimate == "T2"
    assert series.checks["noise"].unit == "score"
    assert dicom_sr.read_sr(dcmread(after.objects["sr"])) == after.result
    assert dicom_sr.from_json((tmp_path / "after/result.json").read_text()) == after.result

    elsewhere = analyze_study(paths, tmp_path / "other", AnalysisSettings(models_dir=both))
    assert before.identity != after.identity == elsewhere.identity

    model = store.read(root, store.Slot.BODY_STATS_MR)
    fitted = {Target.WEIGHT: {View.ANY: Evidence(margin=5, flags=True, bias=-20)}}
    store.describe(root, model.model_copy(update={"errors": model.errors | fitted}))
    weight = series_of(paths).checks["weight"]
    assert (weight.verdict, weight.estimate, weight.high) == ("plausible", 100, 105)
    assert weight.model != series.checks["weight"].model


@pytest.mark.parametrize(
    ("tags", "count", "reason"),
    [
        ({"BodyPartExamined": "KNEE"}, None, "limb"),
        ({"PatientAge": "012Y"}, None, "under 16"),
        ({}, 3, "Too little coverage"),
    ],
)
def test_mr_outside_the_models_domain_gets_no_weight(tags, count, reason, both, data, tmp_path):
    images = edited(read_series(data / "series" / "abdomen-mr")[:count], **tags)
    weight = series_of(write_series(images, tmp_path / "in"), models_dir=both).checks["weight"]
    assert (weight.verdict, weight.estimate) == ("not_assessed", None)
    assert reason in weight.reason


def test_ct_takes_its_checks_and_tissues_from_imports(both, data, root, tmp_path, stack_in):
    shutil.copytree(both, root)
    import_model("tissue", threshold_model(tmp_path / "net.onnx"), root)
    output = analyze_study(files(data, "abdomen-ct"), tmp_path / "out", AnalysisSettings())
    [series] = output.result.series
    assert {check.model.name for check in series.checks.values()} == {
        "totalsegmentator-body-stats-ct"
    }
    assert all(check.estimate is not None for check in series.checks.values())
    assert series.checks["manufacturer"].verdict == series.checks["age"].verdict == "plausible"
    code = series.checks["kernel_code"]
    assert (code.verdict, code.low, code.estimate, code.high) == ("not_assessed", 18, 31, 44)
    assert (series.body_size.bmi_kg_m2, series.body_size.bsa_m2) == (27.0, 1.96)
    l3 = series.composition.l3
    assert series.composition.tissue_model.name == "threshold"
    assert (l3.height_m, l3.height_source) == (1.72, "estimate")
    volume = Volume(stack_in(data / "series" / "abdomen-ct"))
    [labels] = Imported.read(root).tissue().segment(volume, [nearest(volume.z_mm, l3.z_mm)])
    expected_cm2 = labels.sum() * np.prod(volume.spacing_mm) / 100
    assert l3.muscle_area_cm2 == pytest.approx(expected_cm2, abs=0.05)
    assert l3.sat_area_cm2 is l3.muscular_fat_area_cm2 is l3.vat_sat_ratio is None
    assert dicom_sr.read_sr(dcmread(output.objects["sr"])) == output.result


def test_levels_come_from_an_imported_vertebra_model(small, data, root, monkeypatch):
    paths = files(data, "abdomen-ct")
    model = import_model("vertebrae", small["vertebrae"], root)
    scattered = series_of(paths).composition
    assert scattered.level_model.name == model.name
    assert scattered.l3 is scattered.t12_l4 is None

    middles_mm = {}

    def three_vertebrae(_, slices):
        z_mm = np.linspace(*slices.positions_mm[[0, -1]], 50)
        classes = np.zeros((50, 40, 40), np.uint8)
        for name in ("L4", "L3", "T12"):
            at = int(np.abs(z_mm - z_mm[15] - POSITION_MM[name]).argmin())
            classes[at - 1 : at + 2, :5, :5] = classes[at, :7, :7] = model.labels.index(name)
            middles_mm[name] = z_mm[at]
        return classes

    monkeypatch.setattr(Vertebrae, "segment", three_vertebrae)
    found = series_of(paths).composition
    assert found.levels_z_mm == pytest.approx(middles_mm, abs=0.06)
    assert found.t12_l4.muscle_volume_cm3 > 0


def test_a_damaged_model_fails_the_study_with_the_reason(both, data, root):
    shutil.copytree(both, root)
    next(root.glob("body-stats-mr.*/fold-2.onnx")).unlink()
    with pytest.raises(HabitusError, match=r"fold-2\.onnx is missing or damaged"):
        series_of(files(data, "abdomen-mr"))


def checked(modality, header, builtin=None, **scores):
    model = BodyStatsDescription(
        kind="body-stats",
        name="test",
        licence="",
        intensity=Intensity(),
        modality=modality,
        spacing_mm=2,
        shape=(8, 8, 8),
        outputs=OUTPUTS[modality],
        errors=paper_errors(modality),
    )
    usual = {name: mean for name, (mean, _) in checkpoints.LABELS.items()} | SURE
    folds = {
        one: np.resize(np.array(scores.get(one, usual[TRAINING_NAMES[one]]), float), 4)
        for one in model.outputs
    }
    return run_checks(modality, Header(**header), builtin or {}, imported=estimates(model, folds))


GE = {"manufacturer": "GE", "vendor": Vendor.GE}
B70 = {"kernel": "B70f", "kernel_class": "sharp", "vendor": Vendor.SIEMENS}
THORAX = {"top_vertebra": 7, "bottom_vertebra": 20}


@pytest.mark.parametrize(
    ("modality", "header", "scores", "name", "verdict"),
    [
        ("CT", {"weight": 103.0}, {}, "weight", "implausible"),
        ("CT", {"weight": 103.0}, THORAX, "weight", "plausible"),
        ("CT", {"weight": 103.0}, {"weight": [72, 88]}, "weight", "plausible"),
        ("CT", {"weight": 200.0}, {"weight": 150}, "weight", "not_assessed"),
        ("CT", {"weight": 330.0}, {"weight": 150}, "weight", "implausible"),
        ("CT", {"weight": 80.0}, {"weight": 20}, "weight", "not_assessed"),
        ("CT", {"size": 1.8}, {}, "height", "plausible"),
        ("CT", {"size": 1.5}, {}, "height", "implausible"),
        ("CT", {"size": 172.0}, {}, "height", "implausible"),
        ("CT", {"age_years": 25.0}, {}, "age", "implausible"),
        ("CT", {"sex": "F"}, {}, "sex", "implausible"),
        ("CT", {"sex": "F"}, {"sex": [1, 0.7]}, "sex", "not_assessed"),
        ("CT", {"sex": "F"}, THORAX, "sex", "not_assessed"),
        ("CT", GE, {}, "manufacturer", "implausible"),
        ("CT", GE, {"manufacturer": 1}, "manufacturer", "not_assessed"),
        ("CT", GE | {"vendor": Vendor.CANON}, {}, "manufacturer", "not_assessed"),
        ("CT", {"kvp": 70.0}, {}, "kvp", "implausible"),
        ("CT", {"tube_current_ma": 9000.0}, {}, "tube_current", "not_assessed"),
        ("CT", B70, {}, "kernel", "implausible"),
        ("CT", B70, {"kernel": 42}, "kernel", "not_assessed"),
        ("CT", {"contrast_agent": False}, {}, "contrast", "not_assessed"),
        ("MR", {"contrast_agent": False}, {}, "contrast", "not_assessed"),
        ("MR", {"sex": "F"}, {}, "sex", "not_assessed"),
        ("MR", {"weight": 176.0}, {}, "weight", "implausible"),
        ("MR", {"weight": 176.0}, dict.fromkeys(THORAX, 0), "weight", "not_assessed"),
    ],
)
def test_only_strong_evidence_raises_a_flag(modality, header, scores, name, verdict):
    check = checked(modality, header, **scores)[name]
    assert check.verdict == verdict
    assert check.estimate is not None


@pytest.mark.parametrize(
    ("claim", "builtin", "verdict"),
    [
        (False, Estimate("present"), "implausible"),
        (True, Estimate("present"), "plausible"),
        (False, Estimate("absent"), "not_assessed"),
        (False, Estimate("present", doubt="Unsure"), "not_assessed"),
        (False, Estimate(doubt="No aorta"), "not_assessed"),
    ],
)
def test_ct_contrast_is_judged_only_if_the_built_in_model_agrees(claim, builtin, verdict):
    check = checked("CT", {"contrast_agent": claim}, {"contrast": builtin})["contrast"]
    assert (check.verdict, check.estimate, check.model.name) == (verdict, "present", "test")


@pytest.mark.parametrize("draw", ["normal", "laplace"])
def test_a_margin_holds_99_in_100_errors(draw):
    errors = np.abs(getattr(np.random.default_rng(0), draw)(0, 50, 400_000))
    outside = np.mean(errors > margin(errors.mean(), errors.std()))
    assert outside < 0.01 or math.isclose(outside, 0.01, abs_tol=5e-4)


def test_a_vertebra_that_is_cut_off_or_out_of_place_is_not_trusted():
    z_mm = np.arange(-45.0, 150, 3)

    def at(**middles_mm):
        shapes = {n: 2000 * np.exp(-(((z_mm - z) / 15) ** 2)) for n, z in middles_mm.items()}
        return largest_slices(shapes, z_mm)

    assert at(L4=-39, L3=0, T12=99).z_mm == {"L3": 0, "T12": 99}
    assert at(L3=0, T12=99).clarity == {"L3": 1, "T12": 1}
    assert at(L3=0, T12=30).clarity == {"L3": 0, "T12": 0}
