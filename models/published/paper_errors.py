"""The first paper's errors (its tables 2 to 4), as the evidence behind intervals and flags."""

from scipy.stats import gamma

from models.published.description import SURE, ErrorTables, Evidence
from models.published.targets import Modality, Target, View

# The mean and the standard deviation of the absolute error.
_INTERNAL = {
    "CT": {
        Target.WEIGHT: (3.90, 4.18),
        Target.HEIGHT: (3.68, 2.86),
        Target.AGE: (4.42, 3.50),
        Target.KVP: (5.58, 6.72),
        Target.TUBE_CURRENT: (165.84, 223.64),
        Target.KERNEL: (2.29, 2.64),
        Target.POST_INJECTION_TIME: (5.36, 7.24),
        Target.NOISE: (1.54, 1.91),
    },
    "MR": {
        Target.WEIGHT: (4.34, 4.32),
        Target.HEIGHT: (4.62, 3.61),
        Target.AGE: (7.13, 5.95),
        Target.NOISE: (2.34, 2.15),
    },
}
_EXTERNAL_CT = {
    View.THORAX_ABDOMEN_PELVIS: ((4.45, 3.24), (4.05, 2.82), (5.17, 3.57)),
    View.THORAX: ((6.24, 5.26), (4.83, 3.81), (5.86, 4.73)),
    View.ABDOMEN_PELVIS: ((3.78, 3.39), (4.53, 3.04), (5.39, 4.44)),
}
_OF_THE_BODY = (Target.WEIGHT, Target.HEIGHT, Target.AGE)
# A class may raise a flag if its F1 is about 0.99 even before the unsure answers are left out.
_CLASS_FLAGS = {
    "CT": {Target.SEX: True, Target.MANUFACTURER: True, Target.CONTRAST: False},
    "MR": {Target.SEX: False, Target.CONTRAST: False, Target.MR_SEQUENCE: False},
}


def margin(mean: float, deviation: float) -> float:
    """The 99th percentile of a gamma distribution of absolute errors, whose tail is long."""
    return round(float(gamma.ppf(0.99, (mean / deviation) ** 2, scale=deviation**2 / mean)), 1)


def paper_errors(modality: Modality) -> ErrorTables:
    flagging = (*_OF_THE_BODY, Target.KVP, Target.KERNEL)
    tables = {
        target: {View.ANY: Evidence(margin=margin(*error), flags=target in flagging)}
        for target, error in _INTERNAL[modality].items()
    }
    for target, flags in _CLASS_FLAGS[modality].items():
        tables[target] = {View.ANY: Evidence(margin=SURE, flags=flags)}
    if modality == "CT":
        tables[Target.SEX][View.THORAX] = Evidence(margin=SURE, flags=False)
        for view, errors in _EXTERNAL_CT.items():
            for target, error in zip(_OF_THE_BODY, errors, strict=True):
                # 54 scans are too few to show that a tail is shorter than in the internal 501.
                widest = max(margin(*error), tables[target][View.ANY].margin)
                tables[target][view] = Evidence(margin=widest, flags=True)
    return tables
