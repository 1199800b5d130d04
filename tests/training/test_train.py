import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from models.estimates import Estimate
from models.published import resnet
from models.published.description import Intensity
from models.published.imported import Imported
from models.published.targets import Target, View
from models.training.body_stats import scoring
from models.training.body_stats.baseline import train_baseline
from models.training.body_stats.cohort import Cohort, Example
from models.training.body_stats.network import Training, masked_loss
from models.training.body_stats.recipe import Recipe
from service.analysis.settings import SelectionRules
from service.analysis.slices import slices_of
from service.errors import HabitusError
from service.evaluation.folder import read_observations
from service.imaging.files import find_files, read_instances
from service.imaging.stacks import build_stack
from service.training.labels import labels_of
from service.training.prepare import digest, prepare
from tests.dicom_factory import make_series, write_series
from tests.training.cohort import write_patient

SMALL = ("--spacing-mm", 20, "--shape", 8, 8, 5, "--narrow", "--batch-size", 8, "--workers", 1)


@pytest.fixture(autouse=True)
def _tiny_network(monkeypatch):
    monkeypatch.setitem(resnet.WIDTHS, "resnet3d_10_w05", 1 / 8)


def stack_in(folder):
    return build_stack(read_instances(find_files([folder]))[0])


def write_cylinder(folder, number, kg):
    """An MR whose cross-section tells the weight. Nothing in it tells the age."""
    radius = np.hypot(*np.indices((16, 16)) - 7.5)
    image = 500 * np.clip(np.sqrt(kg / 2.5) - radius, 0, 1)
    stated = {
        "StudyInstanceUID": f"2.25.{number + 1}",
        "PatientID": f"GENERATED-{number}",
        "PatientWeight": kg,
        "PatientSize": 1.7,
        "PatientAge": f"{np.random.default_rng(number).integers(20, 90):03}Y",
        "PatientSex": "F",
    }
    series = make_series([image] * 7, spacing_mm=(10, 10), step_mm=18, Modality="MR", **stated)
    write_series(series, folder)


def cohort_of(count, volume, per_patient=1):
    weights = np.random.default_rng(0).uniform(50, 110, count).tolist()
    examples = [
        Example(str(at), digest(at // per_patient), volume, {Target.WEIGHT: kg}, {"cm3": kg * 9})
        for at, kg in enumerate(weights)
    ]
    return Cohort(examples, (Target.WEIGHT,))


def test_the_network_learns_resumes_and_imports(habitus, root, tmp_path):
    """As MR, which needs no segmentation and so is quick to prepare."""
    source, out = tmp_path / "archive", tmp_path / "run"
    for number, kg in enumerate([*np.linspace(45, 125, 30).round(1).tolist(), 176]):
        write_cylinder(source / str(number), number, kg)
    command = ("train", "body-stats", source, "--modality", "mr", *SMALL, "--epochs", 15)
    command += ("--learning-rate", 0.003, "--out", out, "--cache", tmp_path / "cache")
    printed = habitus(*command)
    assert "Left out 1: The weight is not between 35 and 160" in printed
    weights = [one for one in read_observations(out) if one.output == "weight"]
    truth = np.array([one.truth for one in weights])
    assert len(weights) == 30
    assert np.mean([one.loss for one in weights]) < 0.6 * np.abs(truth - truth.mean()).mean()

    assert "Fold" not in habitus(*command)
    with pytest.raises(HabitusError, match="another epochs"):
        habitus(*command, "--epochs", 9)

    assert "May raise flags: nothing" in habitus("models", "import", "body-stats", out)
    model = Imported.read(root).body_stats("MR")
    assert Target.AGE not in model.description.outputs
    # The fold that held a case out says of it, once imported, what it said in training.
    [held_out] = [one for one in weights if one.case == digest("2.25.1")]
    examples = json.loads((out / "run.json").read_text())["examples"]
    fold = sorted(one["patient"] for one in examples).index(digest("GENERATED-0")) % 5
    alone = replace(model, folds=[model.folds[fold]])
    [said] = alone.scores(slices_of(stack_in(source / "0")))[Target.WEIGHT]
    assert said == pytest.approx(held_out.estimate, abs=0.05)


def test_a_stopped_fold_ends_as_an_unbroken_one(tmp_path):
    np.save(tmp_path / "volume.npy", np.random.default_rng(0).normal(size=(10, 9, 6)))
    recipe = Recipe(modality="MR", shape=(8, 8, 8), narrow=True, epochs=2)
    lines = []
    whole = Training(
        cohort_of(5, tmp_path / "volume.npy"), recipe, Intensity(), tmp_path / "a", lines.append
    )
    expected = whole.fold(0)

    def stop(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        replace(whole, work=tmp_path / "b", report=stop).fold(0)
    assert replace(whole, work=tmp_path / "b").fold(0).held_out == expected.held_out
    assert lines[2:] == [lines[1]]


def test_a_missing_label_adds_no_loss():
    scores = torch.tensor([[0.5, 9.0], [3.0, 9.0]], requires_grad=True)
    loss = masked_loss(scores, torch.tensor([[0.0, torch.nan], [0.0, torch.nan]]))
    loss.backward()
    assert loss.item() == (0.125 + 2.5) / 2
    assert scores.grad[:, 1].tolist() == [0, 0]


def test_the_baseline_learns_on_folds_that_keep_a_patient_together(tmp_path):
    cohort = cohort_of(60, tmp_path, per_patient=2)
    assert cohort.folds[::2].tolist() == cohort.folds[1::2].tolist()
    assert np.bincount(cohort.folds).tolist() == [12] * 5
    assert 0 < np.abs(train_baseline(cohort, tmp_path) - cohort.labels).mean() < 3


def test_only_a_view_with_enough_patients_raises_flags(tmp_path):
    cohort = cohort_of(260, tmp_path)
    estimates = cohort.labels + np.random.default_rng(1).normal(0, 3, (260, 1))
    [scored] = scoring.score(cohort, estimates)
    table = scoring.error_table(cohort, scored, [View.ABDOMEN_PELVIS] * 220 + [View.THORAX] * 40)
    assert [view for view in View if table[view].flags] == [View.ABDOMEN_PELVIS]
    assert 7 < table[View.THORAX].margin < 11


def test_a_ct_study_gets_labels_features_and_voxels(tmp_path):
    paths = write_patient(tmp_path, 1, every=5, ConvolutionKernel="Br38f")
    example = prepare(paths, SelectionRules(), 10, tmp_path / "volume.npy")
    assert example.labels[Target.KERNEL] == 38
    assert example.labels[Target.SEX] == 0
    assert example.labels[Target.TOP_VERTEBRA] < 19 < example.labels[Target.BOTTOM_VERTEBRA]
    assert 80 < example.features["l3_muscle_cm2"] < 300
    assert np.load(example.volume).shape[:2] == (50, 50)


@pytest.mark.parametrize(
    ("tags", "target", "label"),
    [
        ({"AcquisitionTime": "101610"}, Target.POST_INJECTION_TIME, 70),
        ({"AcquisitionTime": "101400"}, Target.CONTRAST, 0),
        ({}, Target.CONTRAST, 1),
        ({}, Target.POST_INJECTION_TIME, None),
        ({"Manufacturer": "TOSHIBA"}, Target.MANUFACTURER, 3),
        ({"Manufacturer": "GE", "ConvolutionKernel": "DETAIL"}, Target.KERNEL, None),
        ({"Modality": "MR", "SeriesDescription": "t2_tse_STIR"}, Target.MR_SEQUENCE, 4),
    ],
)
def test_labels(tmp_path, tags, target, label):
    injected = {"ContrastBolusAgent": "Omnipaque", "ContrastBolusStartTime": "101500"}
    write_series(make_series(np.zeros((3, 8, 8)), **injected | tags), tmp_path)
    seen = {"contrast": Estimate("present"), "coverage": Estimate("T8-L5"), "noise": Estimate()}
    assert labels_of(stack_in(tmp_path), seen).get(target) == label


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "No DICOM study"),
        (("--batch-size", 1), "--batch-size"),
        (("--method", "xgboost", "--modality", "MR"), "only CT"),
    ],
)
def test_bad_input_is_explained(habitus, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(HabitusError, match=message):
        habitus("train", "body-stats", tmp_path, *options)
