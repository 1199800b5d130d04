"""What an imported body-stats model says about a stack, or why it says nothing."""

import re

from models.estimates import Estimate
from models.published.body_stats import check_names, estimates
from models.published.imported import Imported
from models.published.targets import OF_THE_PATIENT
from service.analysis.slices import slices_of, unfit
from service.imaging.stacks import Stack
from service.imaging.volume import Volume

NOT_THE_TRUNK = re.compile(
    r"HEAD|BRAIN|SKULL|ORBIT|FACE|JAW|TMJ|IAC|SELLA|PITUITARY|NECK|HEADNECK|C.?SPINE|EXTREMITY"
    r"|SHOULDER|ARM|FOREARM|HUMERUS|ELBOW|WRIST|HAND|FINGER|THUMB"
    r"|LEG|THIGH|FEMUR|KNEE|CALF|ANKLE|FOOT|TOE"
)


def imported_estimates(
    stack: Stack, volume: Volume | None, imported: Imported, outside: str | None
) -> dict[str, Estimate]:
    """By check name. `outside` says why the scan is no adult's trunk, if that is known."""
    names = check_names(imported.body_stats_outputs(stack.modality))
    reason = outside or unfit(stack)
    model = None if reason else imported.body_stats(stack.modality)
    if model is None:
        return dict.fromkeys(names, Estimate(doubt=reason))
    found = estimates(model.description, model.scores(slices_of(stack, volume)))
    # Nothing of ours recognises a head or a limb in MR, so the header's word is taken.
    if volume is None and NOT_THE_TRUNK.fullmatch(stack.header.body_part or ""):
        withheld = Estimate(doubt="The header names a head, neck or limb scan")
        found |= dict.fromkeys(found.keys() & OF_THE_PATIENT, withheld)
    return found
