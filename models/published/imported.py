"""The active imported models, as they were at one moment: the one door to running them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from models.published import engine, store
from models.published.body_stats import BodyStats
from models.published.description import (
    BodyStatsDescription,
    Description,
    TissueDescription,
    VertebraeDescription,
)
from models.published.store import Slot
from models.published.targets import Target
from models.published.tissue import Tissue
from models.published.vertebrae import Vertebrae


@dataclass(frozen=True)
class Imported:
    """Each model is loaded when first asked for. Not thread-safe: keep one per process."""

    root: Path
    active: Mapping[Slot, Description]
    _loaded: dict[Slot, Sequence[engine.Fold]] = field(default_factory=dict, compare=False)

    @classmethod
    def read(cls, root: Path) -> "Imported":
        found = {slot: store.read(root, slot) for slot in Slot}
        return cls(root, {slot: one for slot, one in found.items() if one})

    def body_stats_outputs(self, modality: str) -> tuple[Target, ...]:
        model = self.active.get(store.body_stats_slot(modality))
        return model.outputs if isinstance(model, BodyStatsDescription) else ()

    def body_stats(self, modality: str) -> BodyStats | None:
        model = self.active.get(store.body_stats_slot(modality))
        if isinstance(model, BodyStatsDescription):
            return BodyStats(model, self._folds(model))
        return None

    def tissue(self) -> Tissue | None:
        model = self.active.get(Slot.TISSUE)
        return Tissue(model, self._folds(model)) if isinstance(model, TissueDescription) else None

    def vertebrae(self) -> Vertebrae | None:
        model = self.active.get(Slot.VERTEBRAE)
        if isinstance(model, VertebraeDescription):
            return Vertebrae(model, self._folds(model))
        return None

    def _folds(self, model: Description) -> Sequence[engine.Fold]:
        slot = store.slot_of(model)
        if slot not in self._loaded:
            self._loaded[slot] = engine.load(store.files(self.root, model), model)
        return self._loaded[slot]
