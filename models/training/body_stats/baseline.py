"""The paper's baseline: boosted trees on segmentation features, one model for each target."""

from pathlib import Path

import numpy as np
import xgboost

from models.published.targets import CLASSES, FOLDS
from models.regions import Values
from models.training.body_stats.cohort import Cohort

_ROUNDS = 300
_SETTINGS = {"eta": 0.05, "max_depth": 4, "subsample": 0.8, "colsample_bytree": 0.5, "seed": 0}


def train_baseline(cohort: Cohort, folder: Path) -> Values:
    """Returns each example's held-out estimates. Every example must have every label."""
    names = sorted({name for one in cohort.examples for name in one.features})
    table = np.array(
        [[one.features.get(name, np.nan) for name in names] for one in cohort.examples]
    )
    estimates = np.empty_like(cohort.labels)
    folder.mkdir(parents=True, exist_ok=True)
    for fold in range(FOLDS):
        fitted, held_out = cohort.split(fold)
        unseen = xgboost.DMatrix(table[held_out], feature_names=names)
        for column, target in enumerate(cohort.targets):
            known = xgboost.DMatrix(
                table[fitted], cohort.labels[fitted, column], feature_names=names
            )
            objective = "binary:logistic" if target in CLASSES else "reg:squarederror"
            trees = xgboost.train(_SETTINGS | {"objective": objective}, known, _ROUNDS)
            (folder / f"{target}-fold-{fold}.json").write_bytes(trees.save_raw("json"))
            estimates[held_out, column] = trees.predict(unseen)
    return estimates
