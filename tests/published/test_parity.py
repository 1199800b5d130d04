"""The same random weights and real series, through the authors' code and through ours."""

import csv
import math
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from totalsegmentator import cnn
from totalsegmentator.resampling import change_spacing

from models.composition import areas, volumes
from models.published import engine, store
from models.published.body_stats import estimates, prepare
from models.published.cuda import TorchNetwork
from models.published.graph import INPUT, Graph
from models.published.import_body_stats import SHAPES, _intensity
from models.published.imported import Imported
from models.published.importer import import_model
from models.published.targets import TRAINING_NAMES
from models.published.vertebrae import largest_slices
from models.published.voxels import Slices
from models.regions import TissueLabel
from models.scan import ArrayScan
from service.analysis.slices import slices_of
from service.imaging.volume import Volume
from tests.dicom_factory import read_series, reoriented, write_series
from tests.published import checkpoints, references

TOLERANCE = 0.05
AGREEMENT = 0.999
SERIES = {"ct": "chest-ct-soft", "mr": "abdomen-mr"}
# Each is longer than the scan along one axis, so it is padded there and cropped elsewhere.
CROPS = {"ct": [48, 51, 190], "mr": [52, 150, 47]}


def apart(scores, theirs):
    """The largest difference in weight, height or age."""
    names = {"weight": "weight", "height": "size", "age": "age"}
    return max(abs(scores[ours].mean() - theirs[name]["value"]) for ours, name in names.items())


@pytest.fixture(scope="module", params=["ct", "mr"])
def body(request, tmp_path_factory, data):
    modality, base = request.param, tmp_path_factory.mktemp("body")
    folder = checkpoints.body_stats_folder(base / "released", modality, crop_size=CROPS[modality])
    import_model("body-stats", folder, base / "models")
    series = read_series(data / "series" / SERIES[modality])
    return modality, folder, Imported.read(base / "models").body_stats(modality), series


@pytest.mark.parametrize(
    "turn",
    [{}, {"flip_rows": True, "flip_columns": True}, {"transpose": True, "flip_rows": True}],
    ids=["as-scanned", "prone", "decubitus"],
)
def test_body_stats_match_totalsegmentator(body, turn, tmp_path, stack_in, record_property):
    modality, folder, model, series = body
    write_series(reoriented(series, **turn), tmp_path / "dicom")
    image = references.nifti(tmp_path / "dicom", tmp_path / "scan.nii")
    theirs = references.body_stats(image, modality, folder)
    slices = slices_of(stack_in(tmp_path / "dicom"))
    scores = model.scores(slices)
    record_property("apart", float(apart(scores, theirs)))
    assert apart(scores, theirs) < TOLERANCE

    for target, name in TRAINING_NAMES.items():
        if "min" in (one := theirs.get(cnn.CNN_TRAINING_NAME_TO_TARGET[name], {})):
            ours = [scores[target].min(), scores[target].mean(), scores[target].max()]
            assert ours == pytest.approx([one["min"], one["value"], one["max"]], abs=TOLERANCE)
    found = estimates(model.description, scores)
    assert found["sex"].value == theirs["sex"]["value"]
    assert (found["contrast"].value == "present") == (theirs["contrast"]["value"] == "yes")
    ends = theirs["verte_upper"]["value"], theirs["verte_lower"]["value"]
    assert found["coverage"].value == "-".join(ends)
    name = "manufacturer" if modality == "ct" else "mr_sequence"
    assert found[name].value.lower().replace("*", "star") == theirs[name]["value"]

    if not turn:
        for wrong in (np.fliplr, np.flipud, lambda image: np.roll(image, 4, axis=1)):
            moved = replace(slices, read=lambda at, wrong=wrong: wrong(slices.read(at)))
            assert apart(model.scores(moved), theirs) > TOLERANCE


@pytest.mark.parametrize(
    "settings",
    [{}, {"norm_ignore_zero": True}, {"normalize": False}, {"norm_channel_wise": False}],
    ids=str,
)
def test_full_size_input_matches_for_an_oblique_stack(body, settings):
    modality, _, model, _ = body
    random = np.random.default_rng(0)
    array = random.normal(100, 300, (21, 30, 37)).clip(0).astype(np.float32)
    array[:8] = 0
    directions = np.linalg.qr(random.normal(size=(3, 3)))[0]
    affine = np.eye(4)
    affine[:3, :3] = (directions * [-1, -1, 1]).T * [5, 1.3, 0.9]
    settings = {"dim": 3, "clip": True, "clip_low": 0, "clip_high": 500} | settings
    theirs = cnn._prepare_image_tensor(nib.Nifti1Image(array, affine), modality, settings)
    changes = {"shape": SHAPES[modality.upper()], "intensity": _intensity(settings)}
    slices = Slices(array.__getitem__, 5.0 * np.arange(21), (1.3, 0.9), directions)
    ours = prepare(slices, model.description.model_copy(update=changes))
    assert np.abs(ours - theirs[0, 0].numpy()).max() < 1e-3


@pytest.fixture(scope="module")
def abdomen(data, stack_in):
    return Volume(stack_in(data / "series" / "abdomen-ct"))


@pytest.mark.parametrize("variant", ["residual", "plain", "padded-turned-z-scored"])
def test_tissue_masks_match_nnunet(variant, data, abdomen, tmp_path, root, record_property):
    odd = variant.startswith("padded")
    spacing_mm = (6.0, 4.0) if odd else (3.0, 3.5)
    plans = checkpoints.small_plans(data, residual=variant == "residual", spacing_mm=spacing_mm)
    if odd:
        plans |= {"transpose_forward": [0, 2, 1], "transpose_backward": [0, 2, 1]}
        plans["image_reader_writer"] = "NibabelIOWithReorient"
        plans["configurations"]["2d"]["normalization_schemes"] = ["ZScoreNormalization"]
    folder = checkpoints.nnunet_folder(tmp_path / "net", plans, folds=(0, 1) if odd else (5,))
    options = {"mirror": False, "tile_step": 0.9} if variant == "plain" else {}
    import_model("tissue", folder, root, **options)
    hu = np.array([abdomen.slice(at)[20:-30] for at in (70, 110)], np.int16)
    scan = ArrayScan(hu, np.array([0.0, 3.0]), abdomen.spacing_mm)
    view = np.s_[:, ::-1, ::-1] if odd else np.s_[:]
    predictor = references.predictor(folder, **options)
    theirs = references.masks(predictor, hu[view], (3.0, *scan.spacing_mm))[view]

    model = Imported.read(root).tissue()
    agreement = np.mean(np.array(list(model.segment(scan, [0, 1]))) == theirs)
    record_property("agreement", float(agreement))
    assert agreement >= AGREEMENT
    assert np.bincount(theirs.ravel()).min() > 100
    [mirrored] = model.segment(replace(scan, hu=hu[:, :, ::-1]), [0])
    [shifted] = model.segment(replace(scan, hu=np.roll(hu, 1, axis=2)), [0])
    assert max(np.mean(mirrored == theirs[0]), np.mean(shifted == theirs[0])) < 0.99


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_vertebra_masks_match_nnunet(axes, data, abdomen, tmp_path, root, record_property):
    plans = checkpoints.spine_plans(data, axes)
    folder = checkpoints.nnunet_folder(tmp_path / "net", plans, "3d_fullres", checkpoints.SPINE)
    import_model("vertebrae", folder, root)
    indices = range(60, 140)
    hu = np.array([abdomen.slice(at)[::2, ::2] for at in indices], np.int16)
    scan = ArrayScan(hu, abdomen.z_mm[indices], tuple(2 * mm for mm in abdomen.spacing_mm))
    steps_mm = [-scan.spacing_mm[1], -scan.spacing_mm[0], np.diff(scan.z_mm).mean(), 1]
    image = nib.as_closest_canonical(nib.Nifti1Image(hu.T, np.diag(steps_mm)))
    coarse = change_spacing(image, 6.0, order=1, dtype=np.int32).get_fdata().T
    theirs = references.masks(references.predictor(folder, tile_step=0.8), coarse, [6.0] * 3)

    model = Imported.read(root).vertebrae()
    agreement = np.mean(model.segment(Slices.of(scan)) == theirs)
    record_property("agreement", float(agreement))
    assert agreement >= AGREEMENT
    assert np.mean(model.segment(Slices.of(replace(scan, hu=hu[..., ::-1]))) == theirs) < 0.9


def test_a_norm_is_accurate_over_a_full_size_patch(small, root, tmp_path):
    """Air is one value over much of a patch, so rounding errors in a long sum do not cancel."""
    patch = np.full((1, 1, 112, 112, 64), -1.7, np.float32)
    patch[..., :20] = np.random.default_rng(0).normal(size=patch[..., :20].shape)
    graph, ones = Graph({}), np.ones(16, np.float32)
    kernel = np.random.default_rng(0).normal(size=(16, 1, 3, 3, 3)).astype(np.float32)
    x = graph.conv(INPUT, kernel, strides=[1] * 3)
    x = graph.add("InstanceNormalization", x, ones, 0 * ones, epsilon=1e-5)
    graph.conv(x, ones.reshape(1, -1, 1, 1, 1), strides=[1] * 3)
    graph.save(path := tmp_path / "norm.onnx", patch.shape, patch.shape)
    [fold] = engine.load([path], import_model("vertebrae", small["vertebrae"], root))
    assert np.abs(fold(patch) - TorchNetwork(path, "cpu")(patch)).max() < 1e-3


def test_the_second_papers_example_is_reproduced(data, record_property):
    folder = data / "duke-example"
    image = nib.load(folder / "example_segmentation.nii.gz")
    labels, (x_mm, y_mm, step_mm) = np.asarray(image.dataobj, np.uint8).T, image.header.get_zooms()
    z_mm = np.arange(len(labels)) * float(step_mm)
    spine = {
        name: np.asarray(nib.load(folder / f"vertebrae_{name}.nii.gz").dataobj).sum(axis=(0, 1))
        * float(x_mm * y_mm)
        for name in ("T12", "L3", "L4")
    }
    levels = largest_slices(spine, z_mm)
    assert levels.clarity == dict.fromkeys(spine, 1.0)
    t12, l3, l4 = (round(levels.z_mm[name] / step_mm) for name in spine)
    each = [areas(one, np.zeros(one.shape, np.float32), (y_mm, x_mm)) for one in labels]
    whole = volumes(each[l4 : t12 + 1], z_mm[l4 : t12 + 1])
    flat, deep = (
        next(csv.DictReader((folder / f"body_composition_{n}d.csv").read_text().splitlines()))
        for n in (2, 3)
    )
    for tissue, name in zip(TissueLabel, ("muscle", "sfat", "vfat", "mfat"), strict=True):
        assert math.isclose(each[l3][tissue] * 100, float(flat[f"{name}_area_mm2"]), rel_tol=1e-6)
        error = abs(whole[tissue] * 1000 / float(deep[f"{name}_volume_mm3"]) - 1)
        record_property("volume_error", error)
        assert error < 1e-3


@pytest.mark.parametrize("kind", ["body-stats", "tissue", "vertebrae"])
def test_the_gpu_path_matches_when_torch_runs_it_on_the_cpu(kind, small, root):
    model = import_model(kind, small[kind], root)
    shape = (1, 1, *model.shape) if kind == "body-stats" else (model.batch, 1, *model.patch)
    batch = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    path = store.files(root, model)[0]
    expected = TorchNetwork(path, "cpu")(batch)
    assert np.abs(engine.load([path], model)[0](batch) - expected).max() < 1e-3 * expected.std()
