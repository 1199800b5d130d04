"""The recipe runs from data to loadable weights. A few steps teach it nothing."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from models.builtin.bundle import WEIGHTS, BuiltinModels
from models.training import spine, tables
from models.training.recipe import Recipe
from models.training.saros import read_cases
from models.vertebrae import POSITION_MM
from service.evaluation.corpus import read_corpus


def test_published_centres_are_renamed_to_match_the_average_spine(data):
    """Discs lie 3 mm further apart with each level down, so the spacing tells a name."""
    scans = tables.read_centres(data).values()
    for upper, lower in (("T11", "T12"), ("T12", "L1")):
        apart_mm = [one[upper] - one[lower] for one in scans if {upper, lower} <= one.keys()]
        assert np.median(apart_mm) == pytest.approx(POSITION_MM[upper] - POSITION_MM[lower], abs=1)


def test_our_own_centres_are_evenly_spaced():
    for centres in spine.model_labelled().values():
        names = sorted(centres.z_mm, key=centres.z_mm.get)
        apart = np.diff([centres.z_mm[n] for n in names]) / np.diff([POSITION_MM[n] for n in names])
        assert 0.6 < apart.min() <= apart.max() < 1.35


def test_the_spine_network_trains_and_exports(data, tmp_path):
    shutil.copytree(WEIGHTS, tmp_path, dirs_exist_ok=True)
    (series,) = read_corpus(data / "series" / "abdomen-ct")
    corpus = [replace(series, patient="not held out")]
    Recipe(data, corpus, tmp_path, tmp_path, print, effort=0.001).spine()
    trained, scan = BuiltinModels(tmp_path), series.open()
    l3_mm = spine.model_labelled()[series.uid].z_mm["L3"]
    assert trained.anatomy(scan).positions.at(np.array(l3_mm)) == pytest.approx(0, abs=8)
    assert trained.spine(np.zeros((1, 6, 50, 64))).shape == (1, 4, 50)


def test_the_tissue_and_body_networks_train_resume_and_export(data, tmp_path):
    wanted = [*tables.read_centres(data)][:4]
    corpus = read_corpus(data / "series" / "chest-ct-soft")
    shutil.copytree(WEIGHTS, tmp_path / "weights")
    said = []
    recipe = Recipe(data, corpus, tmp_path / "weights", tmp_path, said.append, effort=0.0005)
    vars(recipe)["cases"] = list(read_cases(data / "saros", lambda case, _: case in wanted))
    recipe.tissue()
    recipe.body()
    assert [line.split(",")[0] for line in said] == [
        "painted: step 2/2",
        "tissue: step 2/2",
        "body: step 7/7",
    ]
    recipe.body()
    assert len(said) == 3

    shipped, trained = BuiltinModels(), BuiltinModels(tmp_path / "weights")
    assert trained.ids["tissue"] != shipped.ids["tissue"]
    assert trained.ids["kernel"] == shipped.ids["kernel"]
    assert np.isfinite(trained.anatomy(corpus[0].open()).positions.position_mm).all()
