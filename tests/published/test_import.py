"""A bad folder gets a message and changes nothing; a good one lasts."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from typer.testing import CliRunner

from models.published import store
from models.published.errors import ModelError
from models.published.graph import INPUT, Graph
from models.published.imported import Imported
from models.published.importer import import_model
from models.published.resnet import network
from models.published.store import Slot
from models.published.voxels import Slices
from models.scan import ArrayScan
from service.cli.models import app
from service.errors import HabitusError
from tests.dicom_factory import make_series, write_series
from tests.published import checkpoints

FOLD = "version_0/checkpoints/epoch=39-step=1000.ckpt"
BEST = "fold_5/checkpoint_best.pth"


def habitus_models(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def edit(name, change):
    def damage(folder):
        if name.endswith(".json"):
            content = json.loads((folder / name).read_text())
            change(content)
            (folder / name).write_text(json.dumps(content))
        else:
            content = torch.load(folder / name, weights_only=False)
            change(content)
            torch.save(content, folder / name)

    return damage


def setting(**values):
    return edit(FOLD, lambda content: content["hyper_parameters"].update(values))


def weights(**values):
    return edit(FOLD, lambda content: content["state_dict"].update(values))


def plan(**values):
    return edit("plans.json", lambda content: content["configurations"]["2d"].update(values))


def cut(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:200])


FAULTS = [
    ("body-stats", lambda folder: shutil.rmtree(folder / "version_3"), "version_3.* 0 checkpoints"),
    ("body-stats", cut(FOLD), "version_0.* is damaged"),
    ("body-stats", setting(model="resnet3d_50"), "model = resnet3d_50 is not implemented"),
    ("body-stats", setting(model="resnet3d_10"), "conv1.weight has the shape"),
    ("body-stats", setting(reg_target_names=["ShoeSize"]), "ShoeSize is unknown"),
    ("body-stats", setting(crop_size=[9999] * 3), "shape"),
    ("body-stats", setting(crop_size=[40] * 3), "version_1.* another crop_size"),
    ("body-stats", setting(global_std=0), "std"),
    ("body-stats", weights(**{"backbone.bn1.bias": torch.full([32], np.nan)}), "not finite"),
    ("body-stats", weights(**{"backbone.extra": torch.zeros(1)}), "extra belongs to no layer"),
    ("body-stats", edit(FOLD, lambda content: content.clear()), "no entry 'hyper_parameters'"),
    ("tissue", lambda folder: (folder / "plans.json").unlink(), "0 nnU-Net models"),
    ("tissue", lambda folder: (folder / "dataset.json").unlink(), "Cannot read .*dataset.json"),
    ("tissue", lambda folder: (folder / BEST).unlink(), "neither checkpoint_best"),
    ("tissue", cut("plans.json"), "plans.json is malformed"),
    ("tissue", cut(BEST), "checkpoint_best.pth is damaged"),
    ("tissue", plan(patch_size=[90, 64]), "not a multiple"),
    ("tissue", plan(normalization_schemes=["RGBTo01Normalization"]), "RGB.* not implemented"),
    ("tissue", edit("dataset.json", lambda one: one["labels"].pop("muscle_fat")), "has the shape"),
    (
        "tissue",
        edit(
            "dataset.json", lambda one: one.update(labels=dict(zip("abcde", range(5), strict=True)))
        ),
        "labels in .* are a, b",
    ),
]


@pytest.mark.parametrize(("kind", "damage", "message"), FAULTS, ids=[one[2] for one in FAULTS])
def test_a_fault_is_named_and_changes_nothing(kind, damage, message, small, root, tmp_path):
    import_model("tissue", small["tissue"], root)
    before = contents(root)
    damage(shutil.copytree(small[kind], tmp_path / "folder"))
    with pytest.raises(ModelError, match=message):
        import_model(kind, tmp_path / "folder", root)
    assert contents(root) == before


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("tissue", "vertebrae", "not a 2D one"),
        ("vertebrae", "tissue", "not a 3D one"),
        ("body-stats", "tissue", "version_0 to version_4"),
    ],
)
def test_a_folder_of_another_kind_is_refused(kind, given, message, small):
    with pytest.raises(HabitusError, match=message):
        habitus_models("import", kind, small[given])


def test_a_near_miss_on_the_command_line_is_named(small, root):
    folder = small["body-stats"]
    for arguments, message in [
        ([folder.parent], f"Import each: {folder.name}"),
        ([folder / FOLD], "is a file"),
        ([folder, "--no-mirror"], "only to an nnU-Net tissue folder"),
    ]:
        with pytest.raises(HabitusError, match=message):
            habitus_models("import", "body-stats", *arguments)
    assert not contents(root)


def test_a_checkpoint_that_would_run_code_is_refused(small, root, tmp_path):
    marker = tmp_path / "ran"

    class Runs:
        def __reduce__(self):
            return shutil.copy, (__file__, str(marker))

    folder = shutil.copytree(small["tissue"], tmp_path / "folder")
    edit(BEST, lambda content: content.update(logging=Runs()))(folder)
    with pytest.raises(ModelError, match=r"shutil\.copy, which could run code"):
        import_model("tissue", folder, root)
    assert not marker.exists()


def test_list_import_replace_and_remove(small, root):
    assert habitus_models("list").count("An import adds") == 4
    assert not root.exists()
    assert "CC BY-NC 4.0" in habitus_models("import", "tissue", small["tissue"])
    first = store.read(root, Slot.TISSUE)
    habitus_models("import", "tissue", small["tissue"], "--no-mirror")
    second = store.read(root, Slot.TISSUE)
    assert first.id.version != second.id.version
    assert len(list(root.iterdir())) == 2
    assert f"duke-muscle-and-fat {second.id.version}" in habitus_models("list")
    habitus_models("remove", "duke-muscle-and-fat")
    assert not list(root.iterdir())
    with pytest.raises(HabitusError, match="No tissue model"):
        habitus_models("remove", "tissue")


def test_an_interrupted_import_leaves_the_old_model(small, root, monkeypatch):
    old = import_model("tissue", small["tissue"], root)

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(store, "describe", interrupted)
    with pytest.raises(KeyboardInterrupt):
        import_model("tissue", small["tissue"], root, mirror=False)
    assert Imported.read(root).tissue().description == old


def test_a_damaged_or_newer_store_is_named_and_can_be_mended(small, root):
    model = import_model("tissue", small["tissue"], root)
    store.files(root, model)[0].write_bytes(b"")
    with pytest.raises(ModelError, match="import the model again"):
        Imported.read(root).tissue()
    edit("tissue.json", lambda content: content.update(format=2))(root)
    assert "newer release" in habitus_models("list")
    assert import_model("tissue", small["tissue"], root) == model
    assert Imported.read(root).tissue()


def test_the_first_stored_format_still_opens_with_the_same_versions():
    """Never edit these files: they stand for what users have on disk."""
    folder = Path(__file__).parent / "format-1"
    versions = json.loads((folder / "versions.json").read_text())
    found = Imported.read(folder).active
    assert {slot: model.id.version for slot, model in found.items()} == versions


def test_a_sites_own_model_imports_with_its_card(root, tmp_path):
    torch.manual_seed(0)
    trained = network("resnet3d_10_w05", outputs=2).eval()
    settings = {"model": "resnet3d_10_w05", "dim": 3, "crop_size": [24] * 3, "normalize": False}
    settings["reg_target_names"] = ["PatientWeight", "PatientAge"]
    state = {f"backbone.{name}": one for name, one in trained.state_dict().items()}
    for fold in range(5):
        (within := tmp_path / f"site/version_{fold}/checkpoints").mkdir(parents=True)
        torch.save({"state_dict": state, "hyper_parameters": settings}, within / "last.ckpt")
    errors = {"weight": {"any": {"margin": 9, "flags": True}}}
    card = {"name": "ours", "licence": "CC0", "modality": "CT", "spacing_mm": 8, "errors": errors}
    (tmp_path / "site/habitus.json").write_text(json.dumps(card))
    assert "May raise flags: weight\n" in habitus_models("import", "body-stats", tmp_path / "site")

    hu = np.random.default_rng(0).integers(-9, 9, (24, 24, 24), np.int16)
    scores = (
        Imported.read(root)
        .body_stats("CT")
        .scores(Slices.of(ArrayScan(hu, 8.0 * np.arange(24), (8, 8))))
    )
    expected = trained(torch.tensor(hu.T[::-1, ::-1].astype("f"))[None, None])[0].tolist()
    assert [scores["weight"][0], scores["age"][0]] == pytest.approx(expected, abs=1e-3)


def threshold_model(path, **changes):
    """An ONNX file with three input channels that calls whatever is above 0 muscle."""
    graph = Graph({})
    graph.conv(INPUT, np.float32([[0] * 3, [1] * 3])[..., None, None], strides=[1, 1])
    graph.save(path, (1, 3, 32, 32), (1, 2, 32, 32))
    card = {"name": "threshold", "licence": "MIT", "patch": [32, 32], "channels": 3}
    card |= {"labels": [None, "muscle"], "intensity": {"clip": [-200, 200], "std": 100}}
    path.with_suffix(".json").write_text(json.dumps(card | changes))
    return path


def test_an_onnx_file_runs_by_its_description_and_without_torch(root, tmp_path):
    habitus_models("import", "tissue", threshold_model(tmp_path / "net.onnx"))
    script = f"""
import sys
sys.modules.update(torch=None, monai=None, onnx=None)
import numpy as np, pathlib
from models.published.imported import Imported
from models.scan import ArrayScan
hu = np.full((1, 64, 96), -100, np.int16)
hu[0, :32, :48] = 100
model = Imported.read(pathlib.Path({str(root)!r})).tissue()
[labels] = model.segment(ArrayScan(hu, np.zeros(1), (1, 1)), [0])
assert np.mean(labels == (hu[0] > 0)) > 0.999 and len(model.unlabelled) == 3
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"channels": 1}, "does not run on one input"),
        ({"labels": [None, "sat", "vat"]}, "gives the shape"),
        ({"labels": [None, "liver"]}, "labels"),
        ({"mirror": [2]}, "mirror must"),
    ],
)
def test_an_onnx_file_must_fit_its_description(changes, message, root, tmp_path):
    with pytest.raises(ModelError, match=message):
        import_model("tissue", threshold_model(tmp_path / "net.onnx", **changes), root)


def blobs(seed, scale=1.0):
    hu = np.random.default_rng(seed).choice([-150, 150], (8, 8, 8)).repeat(4, 1).repeat(4, 2)
    return ArrayScan((hu * scale).astype(np.int16), 8.0 * np.arange(8), (2, 2))


def test_int8_is_accepted_only_where_it_matches(small, root, tmp_path):
    scans = [blobs(seed) for seed in range(4)]
    path = threshold_model(tmp_path / "net.onnx")
    model = import_model("tissue", path, root, int8_trials=lambda _: scans)
    assert model.graph == "int8"
    assert "QuantizeLinear" in {
        one.op_type for one in onnx.load(*store.files(root, model)).graph.node
    }
    [labels] = Imported.read(root).tissue().segment(blobs(9), [0])
    assert np.array_equal(labels, blobs(9).hu[0] > 0)

    before = contents(root)
    with pytest.raises(ModelError, match="at least 4 series"):
        import_model("tissue", path, root, int8_trials=lambda _: scans[:3])
    unlike = [blobs(seed, 1.0 if seed % 2 else 0.0) for seed in range(4)]
    with pytest.raises(ModelError, match=r"int8 does not match.* pixels agree"):
        import_model("tissue", small["tissue"], root, int8_trials=lambda _: unlike)
    assert contents(root) == before


def test_int8_body_stats_are_tried_on_dicom_studies(small, root, tmp_path):
    for study in range(4):
        hu = blobs(study).hu.repeat(2, 0)
        hu[:, :4] = -1000
        uids = {"StudyInstanceUID": f"1.2.{study}"}
        write_series(make_series(hu, spacing_mm=(2, 2), step_mm=6, **uids), tmp_path / "scans")
    folder = shutil.copytree(small["body-stats"], tmp_path / "folder")
    mean, std = np.array([checkpoints.LABELS[name] for name in list(checkpoints.LABELS)[:13]]).T
    setting(reg_target_mean=mean, reg_target_std=1000 * std)(folder)
    with pytest.raises(HabitusError, match=r"int8 does not match.* moves by"):
        habitus_models("import", "body-stats", folder, "--int8", tmp_path / "scans")
    assert not list(root.iterdir())
    output = habitus_models(
        "import", "body-stats", small["body-stats"], "--int8", tmp_path / "scans"
    )
    assert "in int8" in output
