"""Every figure of the built-in models' card."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from models.builtin.bundle import BuiltinModels
from models.training import spine, tables
from models.training.networks import Report
from models.training.observations import Observation
from models.training.recipe import Recipe
from models.training.saros import Case, read_cases
from service.evaluation import on_corpus, on_maps
from service.evaluation.corpus import CorpusSeries
from service.imaging.volume import Volume

_SPINE_FOLDS = 3
_NOISE_SERIES = 24


@dataclass(frozen=True)
class Evaluation:
    """`data` holds `saros/` and `tables/`. The networks of the folds are kept in `work`."""

    data: Path
    corpus: Sequence[CorpusSeries]
    weights: Path
    work: Path
    report: Report

    @cached_property
    def models(self) -> BuiltinModels:
        return BuiltinModels(self.weights)

    def _cases(self, wanted: Callable[[str, bool], bool]) -> list[Case]:
        return list(read_cases(self.data / "saros", wanted))

    def maps(self) -> Iterator[Observation]:
        centres = tables.read_centres(self.data)
        for case in self._cases(lambda _, held_out: held_out):
            if case.split == "test":
                yield from on_maps.on_test_split(case, centres.get(case.id, {}), self.models)

    def weight(self) -> Iterator[Observation]:
        known = tables.weights_kg(self.data)
        cases = self._cases(lambda case, _: case in known)
        yield from on_maps.known_weights(cases, self.data, self.corpus, self.models)

    def proxies(self) -> Iterator[Observation]:
        known = tables.by_case(self.data / "tables" / "kits-bmi.csv", "bmi")
        cases = self._cases(lambda case, _: case in known)
        yield from on_maps.check_only(cases, self.data, self.models)

    def real(self) -> Iterator[Observation]:
        rows = tables.read_rows(self.data / "saros" / "cases.csv")
        in_saros = {row["tcia_series_instance_uid"]: row["id"] for row in rows}
        phases, labels = tables.model_labelled_contrast(), spine.model_labelled()
        cohort = "corpus, real CT, model-labelled"
        for series in self.corpus:
            seen, uid = self.models.examine(volume := Volume(series.stack)), series.uid
            yield from on_corpus.header_checks(series, seen)
            if uid in phases:
                said = seen.estimates["contrast"].value
                yield Observation("contrast", cohort, uid, phases[uid], said)
            if uid in labels:
                anatomy, said_ends = seen.survey.anatomy, seen.estimates["coverage"]
                yield from on_maps.coverage_ends(labels[uid].z_mm, anatomy, said_ends, cohort, uid)
            if uid in in_saros and series.held_out:
                saros = self.data / "saros"
                yield from on_corpus.saros_masks(volume, seen, saros, in_saros[uid], self.models)

    def noise(self) -> Iterator[Observation]:
        soft = [one for one in self.corpus if one.kernel_class == "soft"]
        thick = [one for one in soft if (one.stack.step_mm or 0) >= 2.5]
        first = {one.patient: one for one in reversed(thick)}
        for series in sorted(first.values(), key=thick.index)[:_NOISE_SERIES]:
            yield from on_corpus.added_noise(Volume(series.stack), self.models)

    def kernel(self) -> Iterator[Observation]:
        return on_corpus.kernel_by_folds(self.corpus)

    def _levels(
        self, series: CorpusSeries, centres: Mapping[str, float], cohort: str, models: BuiltinModels
    ) -> Iterator[Observation]:
        volume = Volume(series.stack)
        return on_corpus.levels(volume, models.examine(volume), centres, cohort, models)

    def levels(self) -> Iterator[Observation]:
        """The shipped spine network saw our own labels, so those are scored by retraining it."""
        published = tables.read_centres(self.data, "patient")
        for series in self.corpus:
            if centres := published.get(series.patient):
                yield from self._levels(series, centres, "published centres, real CT", self.models)
        labels = spine.model_labelled()
        labelled = [one for one in self.corpus if one.uid in labels]
        patients = sorted({one.patient for one in labelled})
        cohort = f"corpus, real CT, model-labelled, {_SPINE_FOLDS} folds by patient"
        for fold in range(_SPINE_FOLDS):
            tested, folder = patients[fold::_SPINE_FOLDS], self.work / f"spine-fold-{fold}"
            shutil.copytree(self.weights, folder, dirs_exist_ok=True)
            others = [one for one in labelled if one.patient not in tested]
            Recipe(self.data, others, folder, folder, self.report).spine()
            models = BuiltinModels(folder)
            for series in (one for one in labelled if one.patient in tested):
                yield from self._levels(series, labels[series.uid].z_mm, cohort, models)
