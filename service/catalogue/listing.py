"""What is active in each slot, or what importing a model there would add."""

from collections.abc import Iterator
from pathlib import Path

from models.published import site_weight, store
from models.published.description import Description
from models.published.errors import ModelError
from models.published.store import Slot
from service.analysis.study import builtin_models

_COMMANDS = {
    Slot.BODY_STATS_CT: "habitus models import body-stats FOLDER",
    Slot.BODY_STATS_MR: "habitus models import body-stats FOLDER",
    Slot.TISSUE: "habitus models import tissue FOLDER",
    Slot.VERTEBRAE: "habitus models fetch vertebrae",
}
_GAINS = {
    Slot.BODY_STATS_CT: "checks of height, age, manufacturer and kvp; estimates of tube_current "
    "and post_injection_time; weight, sex, kernel, contrast, coverage and noise from this model",
    Slot.BODY_STATS_MR: "for MR, checks of weight, height and age; estimates of sex, contrast, "
    "mr_sequence, coverage and noise",
    Slot.TISSUE: "muscle and fat from a model such as the one its paper validated",
    Slot.VERTEBRAE: "T12, L3 and L4 from TotalSegmentator's masks, by the largest slice",
}


def summary(model: Description) -> Iterator[str]:
    precision = "int8" if model.graph == "int8" else "full precision"
    yield f"{store.slot_of(model)}: {model.name} {model.id.version}, imported and active"
    yield f"  Folds: {len(model.folds)}, in {precision}"
    yield f"  Licence: {model.licence}"
    if model.kind == "tissue":
        yield f"  Tissues: {', '.join(dict.fromkeys(filter(None, model.labels)))}"
        yield "  A large network can take a CPU many minutes a study"
    if model.kind == "body-stats":
        flagging = [
            name for name, rows in model.errors.items() if any(one.flags for one in rows.values())
        ]
        yield f"  May raise flags: {', '.join(flagging) or 'nothing'}"


def _slot(root: Path, slot: Slot) -> Iterator[str]:
    try:
        model = store.read(root, slot)
        if model:
            store.files(root, model)
            yield from summary(model)
        else:
            yield f"{slot}: {'no model' if slot is Slot.BODY_STATS_MR else 'built-in, active'}"
            yield f"  An import adds: {_GAINS[slot]}"
            yield f"  To import: {_COMMANDS[slot]}"
    except ModelError as error:
        yield f"{slot}: unusable. {error}"


def _site_weight(root: Path) -> Iterator[str]:
    try:
        site = site_weight.read(root)
    except ModelError as error:
        yield from ("", f"{site_weight.NAME}: unusable. {error}")
        return
    if site is None:
        return
    yield ""
    if site.base != builtin_models().ids["body"]:
        yield f"{site_weight.NAME}: not used. It fits another version of the built-in model"
        return
    yield f"{site_weight.NAME}: {site.id.name} {site.id.version}, for the built-in weight"
    for view, row in site.errors.items():
        yield f"  {view}: {site_weight.in_words(row)}"


def listing(root: Path) -> Iterator[str]:
    yield f"Models folder: {root}"
    for slot in Slot:
        yield ""
        yield from _slot(root, slot)
    yield from _site_weight(root)


def slot_named(root: Path, name: str) -> str:
    """By the slot's name, or by its model's name or kind where that leaves one."""
    if name in (*Slot, site_weight.NAME):
        return name
    models = filter(None, (store.read(root, slot) for slot in Slot))
    found = [store.slot_of(model) for model in models if name in (model.name, model.kind)]
    if len(found) != 1:
        raise ModelError(f"{name} names {len(found)} imported models. Use {', '.join(Slot)}")
    return found[0]
