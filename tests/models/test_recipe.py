"""The recipe runs from data to loadable weights. A few steps teach it nothing."""

import shutil

import numpy as np

from models.builtin.bundle import WEIGHTS, BuiltinModels
from models.training import tables
from models.training.recipe import Recipe
from models.training.saros import read_cases
from service.evaluation.corpus import read_corpus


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
        f"{name}: step 2/2" for name in ("painted", "tissue", "body")
    ]
    recipe.body()
    assert len(said) == 3

    shipped, trained = BuiltinModels(), BuiltinModels(tmp_path / "weights")
    assert trained.ids["tissue"] != shipped.ids["tissue"]
    assert trained.ids["kernel"] == shipped.ids["kernel"]
    assert np.isfinite(trained.anatomy(corpus[0].open()).positions.position_mm).all()
