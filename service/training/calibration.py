"""Fit the active models' biases and intervals to a site's past results."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from models.estimates import ModelId
from models.published import site_weight, store
from models.published.description import BodyStatsDescription, Evidence
from models.published.imported import Imported
from models.published.site_weight import SiteWeight
from models.published.targets import CLASSES, ENDS, Target, View, levels_of, view_of
from models.training.evidence import UnprovenError, fit_class, fit_number
from service.analysis.slips import weight_slip
from service.audit.rows import Row, check_column
from service.imaging.header import Header

# The outputs that a result holds beside a header value of the same kind.
_FITTED = (
    Target.WEIGHT,
    Target.HEIGHT,
    Target.AGE,
    Target.KVP,
    Target.TUBE_CURRENT,
    Target.SEX,
    Target.CONTRAST,
)

Report = Callable[[str], None]


@dataclass(frozen=True)
class _Pair:
    header: float
    estimate: float
    slip: bool


def _models(row: Row) -> list[ModelId]:
    """In the order of the checks, so the first is the one that estimated the weight."""
    return [ModelId(*one.rpartition(" ")[::2]) for one in row.get("models", "").split(", ")]


def _view(row: Row) -> View:
    return view_of(levels_of(row.get(check_column("coverage", "estimate"))))


def _pair(row: Row, target: Target) -> _Pair | None:
    header, estimate, low, high = (
        row.get(check_column(target, part)) for part in ("header", "estimate", "low", "high")
    )
    if names := CLASSES.get(target):
        known = header in names and estimate in names
        return _Pair(names.index(header), names.index(estimate), slip=False) if known else None
    if not all(isinstance(one, float) and 0 < one < math.inf for one in (header, estimate)):
        return None
    assert header and estimate
    outside = target is Target.WEIGHT and low is not None and high and not low <= header <= high
    slip = outside and weight_slip(Header(weight=header), low or 0, high or 0)
    return _Pair(header, estimate, bool(slip))


def _independent(rows: Sequence[Row], target: Target) -> Iterator[tuple[Row, _Pair]]:
    """One series for each study, and one study for each patient that an audit names."""
    seen: set[tuple[str, str]] = set()
    for row in rows:
        keys = {(name, row[name]) for name in ("study_uid", "patient_id") if name in row}
        if pair := _pair(row, target):
            if not keys & seen:
                yield row, pair
            seen |= keys


def _fit(
    target: Target,
    cases: Mapping[View, Sequence[_Pair]],
    words: Callable[[Evidence], str],
    report: Report,
    relative: bool = False,
) -> dict[View, Evidence]:
    """Each field of view rests on its own cases alone."""
    fitted = {}
    for view, pairs in sorted(cases.items()):
        header, estimate = np.array([(one.header, one.estimate) for one in pairs]).T
        number = partial(fit_number, slips=[one.slip for one in pairs], relative=relative)
        try:
            fitted[view] = (fit_class if target in CLASSES else number)(target, header, estimate)
            report(f"  {target}, {view}: {words(fitted[view])}, from {len(pairs)} cases")
        except UnprovenError as reason:
            report(f"  {target}, {view}: unchanged; {reason}")
    return fitted


def _in_words(target: Target, row: Evidence) -> str:
    if target in CLASSES:
        return "may raise flags"
    return f"bias {row.bias:+.1f}, margin {row.margin:.1f}"


def _heading(model: ModelId, own: Sequence[Row], rows: Sequence[Row]) -> str:
    return f"{model.name} {model.version} made {len(own)} of the {len(rows)} series"


def _imported(
    model: BodyStatsDescription, rows: Sequence[Row], report: Report
) -> BodyStatsDescription | None:
    active = model.id
    own = [row for row in rows if active in _models(row)]
    report(_heading(active, own, rows))
    has_views = set(ENDS) <= set(model.outputs)
    errors = dict(model.errors)
    changed = False
    for target in (one for one in _FITTED if one in model.outputs):
        table = model.errors.get(target, {})
        before = {view: old for view in View if (old := table.get(view, table.get(View.ANY)))}
        cases: defaultdict[View, list[_Pair]] = defaultdict(list)
        for row, pair in _independent(own, target):
            view = _view(row) if has_views else View.ANY
            # The result already has the old bias taken off.
            bias = before[view].bias if view in before and target not in CLASSES else 0
            cases[view].append(_Pair(pair.header, pair.estimate + bias, pair.slip))
        if fitted := _fit(target, cases, partial(_in_words, target), report):
            # The other views fall back on the row for `ANY`, but must not gain its flags.
            if fallback := fitted.get(View.ANY):
                before = dict.fromkeys(View, fallback.model_copy(update={"flags": False})) | before
            errors[target] = before | fitted if has_views else fitted
            changed = True
    return model.model_copy(update={"errors": errors}) if changed else None


def _builtin(base: ModelId, root: Path, rows: Sequence[Row], report: Report) -> SiteWeight | None:
    site = site_weight.read(root)
    site = site if site and site.base == base else None
    active = site.id if site else base
    own = [row for row in rows if _models(row)[0] in (active, base)]
    report(_heading(active, own, rows))
    before = site.errors if site else {}
    cases: defaultdict[View, list[_Pair]] = defaultdict(list)
    for row, pair in _independent(own, Target.WEIGHT):
        view = _view(row)
        bias = before[view].bias if view in before and _models(row)[0] != base else 0
        cases[view].append(_Pair(pair.header, pair.estimate * math.exp(bias), pair.slip))
    fitted = _fit(Target.WEIGHT, cases, site_weight.in_words, report, relative=True)
    return SiteWeight(base=base, errors=before | fitted) if fitted else None


def fit_site(
    rows: Sequence[Row], root: Path, builtin: ModelId, report: Report
) -> list[BodyStatsDescription | SiteWeight]:
    """The calibrations that the rows support, for the models that are active in `root`."""
    imported = Imported.read(root)
    found: list[BodyStatsDescription | SiteWeight | None] = [
        _imported(model, rows, report)
        for model in imported.active.values()
        if model.kind == "body-stats"
    ]
    if Target.WEIGHT not in imported.body_stats_outputs("CT"):
        found.append(_builtin(builtin, root, rows, report))
    return [one for one in found if one]


def install(root: Path, calibration: BodyStatsDescription | SiteWeight) -> None:
    if isinstance(calibration, SiteWeight):
        store.write(root, site_weight.NAME, calibration)
    else:
        store.describe(root, calibration)
