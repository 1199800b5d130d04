"""The models behind one study's result: the built-in ones, and those imported over them."""

from dataclasses import replace

import numpy as np

from models.builtin.bundle import BuiltinModels, Examination
from models.builtin.levels import Levels
from models.builtin.survey import Anatomy
from models.published import site_weight
from models.published.imported import Imported
from models.published.store import Slot
from models.published.voxels import Slices
from models.scan import Scan, nearest

# From the sacrum to T8, as body positions: enough for the vertebra model to count from.
_SLAB_MM = (-130.0, 205.0)
_SHORTEST_SLAB_MM = 50.0


class ActiveModels(BuiltinModels):
    """Shares the networks that `builtin` has loaded."""

    def __init__(self, builtin: BuiltinModels, imported: Imported) -> None:
        vars(self).update(vars(builtin))
        self.imported = imported
        site = site_weight.read(imported.root)
        self._site_weight = site if site and site.base == builtin.ids["body"] else None
        if self._site_weight:
            self.ids = {**builtin.ids, "body": self._site_weight.id}
        replaced = {"tissue": Slot.TISSUE, "levels": Slot.VERTEBRAE}
        self.measured_by = {
            name: imported.active[slot].id if slot in imported.active else builtin.ids[name]
            for name, slot in replaced.items()
        }

    def examine(self, scan: Scan) -> Examination:
        seen = super().examine(scan)
        if self._site_weight is None:
            return seen
        weight = self._site_weight.applied(seen.estimates["weight"], seen.estimates["coverage"])
        return replace(seen, estimates={**seen.estimates, "weight": weight})

    def levels(self, scan: Scan, anatomy: Anatomy) -> Levels:
        model = self.imported.vertebrae()
        if model is None:
            return super().levels(scan, anatomy)
        low, high = (nearest(scan.z_mm, z) for z in anatomy.positions.z_at(np.array(_SLAB_MM)))
        if scan.z_mm[high] - scan.z_mm[low] < _SHORTEST_SLAB_MM:
            return Levels()
        return model.levels(Slices.of(scan, range(low, high + 1)))
