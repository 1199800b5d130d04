"""Train one fold of the network. A run that stops goes on from its last whole epoch."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import huber_loss
from torch.utils.data import DataLoader

from models.published import checkpoint, resnet
from models.published.description import Intensity
from models.published.errors import ModelError
from models.regions import Values
from models.training.body_stats.cohort import Cohort
from models.training.body_stats.recipe import Recipe
from models.training.body_stats.samples import Samples


@dataclass(frozen=True)
class Trained:
    """The epoch with the lowest validation loss. `held_out` is in the targets' own units."""

    weights: dict[str, torch.Tensor]
    mean: Values
    std: Values
    held_out: Values


def masked_loss(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    known = labels.isfinite()
    return huber_loss(scores[known].float(), labels[known], delta=1.0)


def _standardisation(labels: Values) -> tuple[Values, Values]:
    known = np.ma.masked_invalid(labels)
    std = known.std(axis=0).filled(1)
    return known.mean(axis=0).filled(0), np.where(std > 0, std, 1)


def save(content: dict[str, Any], path: Path) -> None:
    """Whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save(content, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


@dataclass(frozen=True)
class Training:
    """`work` holds each fold's state. `loaders` processes read the volumes; with 0, this one."""

    cohort: Cohort
    recipe: Recipe
    intensity: Intensity
    work: Path
    report: Callable[[str], None]
    loaders: int = 0

    def _batches(
        self, order: NDArray[np.intp], seed: tuple[int, ...] = ()
    ) -> Iterable[tuple[torch.Tensor, torch.Tensor]]:
        return DataLoader(
            Samples(self.cohort.examples, self.intensity, self.recipe.shape, seed),
            batch_size=min(self.recipe.batch_size, len(order)),
            sampler=order.tolist(),
            drop_last=bool(seed),
            num_workers=self.loaders,
        )

    def _epochs(self, fold: int, labels: torch.Tensor, state: dict[str, Any]) -> Iterator[None]:
        """Brings `state` up to date, and yields, after each epoch that it lacks."""
        recipe, (fitted, held_out) = self.recipe, self.cohort.split(fold)
        gpu = torch.cuda.is_available()
        device = "cuda" if gpu else "cpu"
        torch.manual_seed(fold)
        network = resnet.network(recipe.model, labels.shape[1]).to(device)
        optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs)
        scaler = torch.GradScaler(device, enabled=gpu)
        parts: dict[str, Any] = {
            "network": network,
            "optimiser": optimiser,
            "schedule": schedule,
            "scaler": scaler,
        }
        for name, saved in state["parts"].items():
            parts[name].load_state_dict(saved)

        def forward(images: torch.Tensor) -> Any:
            with torch.autocast(device, enabled=gpu):
                return network(images.to(device))

        for epoch in range(state["epochs"], recipe.epochs):
            network.train()
            order = np.random.default_rng([fold, epoch]).permutation(fitted)
            for images, indices in self._batches(order, (fold, epoch)):
                optimiser.zero_grad()
                loss = masked_loss(forward(images), labels[indices].to(device))
                torch.autograd.backward(scaler.scale(loss))
                scaler.step(optimiser)
                scaler.update()
            schedule.step()
            network.eval()
            with torch.no_grad():
                scores = torch.cat([forward(one).cpu() for one, _ in self._batches(held_out)])
            if not scores.isfinite().all():
                raise ModelError("Training diverged; start again with a lower learning rate")
            state["latest_loss"] = masked_loss(scores, labels[held_out]).item()
            if state["latest_loss"] < state["loss"]:
                weights = {k: v.to("cpu", copy=True) for k, v in network.state_dict().items()}
                state |= {"loss": state["latest_loss"], "weights": weights, "scores": scores}
            state["epochs"] = epoch + 1
            unfinished = parts if epoch + 1 < recipe.epochs else {}
            state["parts"] = {name: part.state_dict() for name, part in unfinished.items()}
            yield

    def fold(self, fold: int) -> Trained:
        mean, std = _standardisation(self.cohort.labels[self.cohort.split(fold)[0]])
        labels = torch.tensor((self.cohort.labels - mean) / std, dtype=torch.float32)
        path = self.work / f"fold-{fold}.pt"
        fresh: dict[str, Any] = {"epochs": 0, "loss": math.inf, "parts": {}}
        state = checkpoint.load(path) if path.exists() else fresh
        for _ in self._epochs(fold, labels, state):
            save(state, path)
            self.report(
                f"Fold {fold + 1}, epoch {state['epochs']} of {self.recipe.epochs}: "
                f"validation loss {state['latest_loss']:.3f}"
            )
        return Trained(state["weights"], mean, std, state["scores"].double().numpy() * std + mean)
