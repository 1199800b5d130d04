"""What the body-stats network predicts, and how its labels are encoded as numbers."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal

from models.vertebrae import NAMES

Modality = Literal["CT", "MR"]

FOLDS = 5
SHAPES = {"CT": (240, 240, 240), "MR": (210, 210, 150)}


class Target(StrEnum):
    """Heights are in cm. A class is its index in `CLASSES`, a vertebra its index in `VERTEBRAE`."""

    WEIGHT = "weight"
    HEIGHT = "height"
    AGE = "age"
    SEX = "sex"
    MANUFACTURER = "manufacturer"
    KVP = "kvp"
    TUBE_CURRENT = "tube_current"
    KERNEL = "kernel"
    CONTRAST = "contrast"
    POST_INJECTION_TIME = "post_injection_time"
    TOP_VERTEBRA = "top_vertebra"
    BOTTOM_VERTEBRA = "bottom_vertebra"
    NOISE = "noise"
    MR_SEQUENCE = "mr_sequence"


class View(StrEnum):
    """The fields of view that can have errors of their own."""

    ANY = "any"
    THORAX = "thorax"
    ABDOMEN_PELVIS = "abdomen-pelvis"
    THORAX_ABDOMEN_PELVIS = "thorax-abdomen-pelvis"


# As a checkpoint's `reg_target_names` spells them.
TRAINING_NAMES = {
    Target.WEIGHT: "PatientWeight",
    Target.HEIGHT: "PatientSize",
    Target.AGE: "PatientAge",
    Target.SEX: "PatientSex_01",
    Target.MANUFACTURER: "Manufacturer_int",
    Target.KVP: "KVP",
    Target.TUBE_CURRENT: "XRayTubeCurrent",
    Target.KERNEL: "ConvolutionKernel",
    Target.CONTRAST: "contrast",
    Target.POST_INJECTION_TIME: "pi_time",
    Target.TOP_VERTEBRA: "verte_upper",
    Target.BOTTOM_VERTEBRA: "verte_lower",
    Target.NOISE: "noise_p75",
    Target.MR_SEQUENCE: "mr_sequence_int",
}
OF_THE_PATIENT = (Target.WEIGHT, Target.HEIGHT, Target.AGE, Target.SEX)
ENDS = (Target.TOP_VERTEBRA, Target.BOTTOM_VERTEBRA)
CT_ONLY = (Target.KVP, Target.TUBE_CURRENT, Target.KERNEL, Target.POST_INJECTION_TIME)
# The released networks' outputs, in order. The paper does not report MR's manufacturer.
OUTPUTS: Mapping[Modality, tuple[Target, ...]] = {
    "CT": tuple(one for one in Target if one is not Target.MR_SEQUENCE),
    "MR": tuple(one for one in Target if one not in CT_ONLY),
}

CLASSES = {
    Target.SEX: ("F", "M"),
    Target.CONTRAST: ("absent", "present"),
    Target.MANUFACTURER: ("Siemens", "Philips", "GE", "Toshiba", "Canon", "other"),
    Target.MR_SEQUENCE: ("T1", "PD", "T2", "FLAIR", "STIR", "T2*", "SWI", "DWI", "MRA", "other"),
}
VERTEBRAE = (None, *reversed(NAMES))
# The training set's ranges. A model cannot tell how far beyond one a patient is.
TRAINED_RANGES = {Target.WEIGHT: (35, 160), Target.HEIGHT: (125, 220), Target.AGE: (12, 100)}
# The kernel's code runs from 20 to 80, like the number in a Siemens kernel's name.
SHARPEST_SOFT_CODE, SOFTEST_SHARP_CODE = 41.0, 50.0


def levels_of(coverage: object) -> dict[Target, float]:
    """The two vertebra outputs that a coverage such as `T4-L5` stands for. Else empty."""
    names = str(coverage).split("-")
    if len(names) != len(ENDS) or not set(names) <= set(VERTEBRAE):
        return {}
    return {end: VERTEBRAE.index(name) for end, name in zip(ENDS, names, strict=True)}


def view_of(scores: Mapping[Target, float]) -> View:
    """The field of view, from the network's own reading of the vertebrae."""
    if not set(ENDS) <= scores.keys():
        return View.ANY
    top, bottom = round(scores[Target.TOP_VERTEBRA]), round(scores[Target.BOTTOM_VERTEBRA])
    if bottom >= VERTEBRAE.index("L5"):
        whole = top <= VERTEBRAE.index("T4")
        return View.THORAX_ABDOMEN_PELVIS if whole else View.ABDOMEN_PELVIS
    return View.THORAX if bottom < VERTEBRAE.index("L3") else View.ANY
