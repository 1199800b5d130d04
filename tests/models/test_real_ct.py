"""The shipped models on a real patient whom they have not seen, and on what is no patient."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from models.builtin.labelling import label_slices
from models.regions import TissueLabel
from models.scan import ArrayScan, nearest
from models.training.spine import model_labelled
from service.analysis.trust import judge
from service.evaluation import on_corpus


@pytest.fixture(scope="module")
def seen(abdomen, builtin):
    return builtin.examine(abdomen)


@pytest.fixture(scope="module")
def centres(abdomen):
    return model_labelled()[abdomen.stack.series_uid].z_mm


@pytest.fixture(scope="module")
def thick(abdomen):
    """The same scan in 6 mm slices."""
    hu = np.array([abdomen.slice(at) + abdomen.slice(at + 1) for at in range(0, 170, 2)]) / 2
    return ArrayScan(hu.round().astype(np.int16), abdomen.z_mm[::2] + 1.5, abdomen.spacing_mm)


@pytest.fixture(scope="module")
def sparse(thick):
    """A slice every 24 mm, which is enough to tell what a scan shows."""
    return replace(thick, hu=thick.hu[::4], z_mm=thick.z_mm[::4])


def test_dice_against_saros(data, abdomen, seen, builtin):
    scores = on_corpus.saros_masks(abdomen, seen, data / "saros", "case_293", builtin)
    found = {one.output: one.estimate for one in scores}
    assert found["muscle Dice"] >= 0.93
    assert found["SAT Dice"] >= 0.96
    assert found["VAT Dice"] >= 0.95


def test_estimates(seen):
    found = {name: estimate.value for name, estimate in seen.estimates.items()}
    assert (found["sex"], found["kernel"], found["contrast"]) == ("M", "soft", "present")
    assert found["coverage"] in ("T8-L5", "T9-L5", "T10-L5")
    assert seen.estimates["weight"].low < 105 < seen.estimates["weight"].high < 231


@pytest.mark.parametrize("mirrored", [False, True])
def test_levels_in_thick_and_mirrored_slices(thick, centres, builtin, mirrored):
    scan = replace(thick, hu=thick.hu[..., ::-1]) if mirrored else thick
    found = builtin.levels(scan, builtin.anatomy(scan))
    for name in ("T12", "L3", "L4"):
        assert found.z_mm[name] == pytest.approx(centres[name], abs=8)


def test_added_noise_is_recovered(abdomen, builtin):
    found = list(on_corpus.added_noise(abdomen, builtin))
    assert [one.estimate for one in found] == pytest.approx([20, 40], rel=0.1)


def _water_phantom(scan):
    disc = cv2.circle(np.full((512, 512), -1000, np.int16), (256, 256), 190, (0,), -1)
    cv2.circle(disc, (256, 340), 25, (800,), -1)
    noise = np.random.default_rng(0).normal(0, 10, scan.hu.shape)
    return replace(scan, hu=(disc + noise).astype(np.int16))


def _with_rods(scan):
    hu = scan.hu.copy()
    hu[:, 300:330, 240:270] = 3071
    return replace(scan, hu=hu)


def _child(scan):
    return ArrayScan(scan.hu, scan.z_mm * 0.6, tuple(mm * 0.5 for mm in scan.spacing_mm))


OUTSIDE = {
    "water phantom": _water_phantom,
    "air": lambda scan: replace(scan, hu=np.full_like(scan.hu, -1000)),
    "stored values, not HU": lambda scan: replace(scan, hu=scan.hu + 1024),
    "window applied": lambda scan: replace(scan, hu=(scan.hu.clip(-160, 240) + 160) * 5 // 8),
    "child": _child,
    "head and feet swapped": lambda scan: replace(scan, hu=scan.hu[::-1]),
    "prone, recorded as supine": lambda scan: replace(scan, hu=scan.hu[:, ::-1, ::-1]),
    "spine field of view": lambda scan: replace(scan, hu=scan.hu[:, 230:420, 160:350]),
    "thighs": lambda scan: replace(scan, hu=scan.hu[[0] * 8], z_mm=scan.z_mm[:8]),
    "three slices": lambda scan: replace(scan, hu=scan.hu[12:15], z_mm=scan.z_mm[12:15]),
    "metal": _with_rods,
}


@pytest.mark.parametrize("kind", OUTSIDE)
def test_it_abstains_outside_its_domain(sparse, builtin, kind):
    found = builtin.examine(OUTSIDE[kind](sparse))
    assert found.outside
    for name in ("weight", "sex", "contrast", "coverage"):
        assert (found.estimates[name].value, found.estimates[name].doubt) == (None, found.outside)


def test_the_sparse_scan_itself_is_inside(sparse, builtin):
    assert builtin.examine(sparse).outside is None


def _label(hu, abdomen, builtin):
    scan = ArrayScan(hu[None].astype(np.int16), np.zeros(1), abdomen.spacing_mm)
    return next(label_slices(scan, builtin.tissue, [0], 0))


def test_a_cut_is_marked_when_slight_and_withheld_when_large(abdomen, centres, builtin):
    hu = abdomen.slice(nearest(abdomen.z_mm, centres["L3"]))
    slight = judge([_label(hu, abdomen, builtin)])
    assert not slight.withheld
    assert slight.notes == (
        "Subcutaneous fat is slightly cut off by the field of view, so it reads low",
    )
    assert judge([_label(np.pad(hu, 40, constant_values=-1000), abdomen, builtin)]).notes == ()
    large = judge([_label(hu[:, 50:-60], abdomen, builtin)])
    assert large.withheld == set(TissueLabel)


def test_arms_beside_the_trunk_are_left_out(abdomen, centres, builtin):
    hu = np.pad(abdomen.slice(nearest(abdomen.z_mm, centres["L2"])), 110, constant_values=-1000)
    alone = _label(hu, abdomen, builtin)
    for x in (56, hu.shape[1] - 62):
        for radius, value in ((52, 20), (50, -100), (40, 55), (13, 900), (7, 0)):
            cv2.circle(hu, (x, 380), radius, (value,), -1)
    with_arms = _label(hu, abdomen, builtin)
    assert with_arms.areas.size[1:4] == pytest.approx(alone.areas.size[1:4], rel=0.02)
    assert "The arms lie beside the trunk and are left out" in judge([with_arms]).notes
