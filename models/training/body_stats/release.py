"""Write trained folds in the layout of the released model, so that they import as it does."""

from collections.abc import Sequence
from pathlib import Path

from models.published.description import Intensity
from models.published.import_body_stats import CARD, Card
from models.published.targets import TRAINING_NAMES, Target
from models.training.body_stats.network import Trained, save
from models.training.body_stats.recipe import Recipe


def write_model(
    folder: Path,
    card: Card,
    recipe: Recipe,
    intensity: Intensity,
    folds: Sequence[Trained],
    outputs: dict[Target, int],
) -> None:
    """`outputs` names the rows of the last layer that are kept."""
    rows = list(outputs.values())
    settings = {
        "model": recipe.model,
        "dim": 3,
        "crop_size": list(recipe.shape),
        "reg_target_names": [TRAINING_NAMES[target] for target in outputs],
        "reg_target_normalize": True,
    }
    if intensity.clip:
        settings |= {"clip": True, "clip_low": intensity.clip[0], "clip_high": intensity.clip[1]}
        settings |= {"norm_global": True, "global_mean": intensity.mean}
        settings |= {"global_std": intensity.std}
    # Folds without their card would import under the released model's name and errors.
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CARD).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")
    for number, fold in enumerate(folds):
        scale = {
            "reg_target_mean": fold.mean[rows].tolist(),
            "reg_target_std": fold.std[rows].tolist(),
        }
        weights = {
            f"backbone.{name}": tensor[rows] if name.startswith("fc.") else tensor
            for name, tensor in fold.weights.items()
        }
        path = folder / f"version_{number}" / "checkpoints" / "last.ckpt"
        save({"state_dict": weights, "hyper_parameters": settings | scale}, path)
