"""Body composition by age, sex and ethnic group, as in section 6 of the second paper."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate, combinations

from service.audit.report.case import Case

MEASURES = {
    "l3_muscle_area_cm2": "Muscle area at L3, cm²",
    "l3_smi_cm2_m2": "SMI at L3, cm²/m²",
    "l3_muscle_density_hu": "Muscle density at L3, HU",
    "l3_sat_area_cm2": "SAT area at L3, cm²",
    "l3_vat_area_cm2": "VAT area at L3, cm²",
    "l3_vat_sat_ratio": "VAT/SAT at L3",
    "t12_l4_muscle_volume_cm3": "Muscle volume, T12-L4, cm³",
    "t12_l4_muscle_density_hu": "Muscle density, T12-L4, HU",
    "t12_l4_vat_sat_ratio": "VAT/SAT, T12-L4",
}
TRAITS = ("Age", "Male sex", "Weight")
LEAST_IN_GROUP = 5
LEAST_FOR_CORRELATION = 20

_AGE_LIMITS = (40, 50, 60, 70, 80)
_AGE_GROUPS = ("< 40", "40s", "50s", "60s", "70s", "80+")
_SEXES = {"F": "Female", "M": "Male"}
_NOT_RECORDED = {"unknown", "not reported", "not recorded", "not stated", "declined", "n/a", "na"}
_MOST_ETHNIC_GROUPS = 6
# The field is free text, which some sites fill with a code for each patient.
_MOST_SPELLINGS = 100


class Spread:
    """Values to three significant digits, which bounds the memory. Mean and SD are exact."""

    def __init__(self) -> None:
        self.count = 0
        self._sum = self._squares = 0.0
        self._values = Counter[float]()

    def add(self, value: float) -> None:
        self.count += 1
        self._sum += value
        self._squares += value**2
        self._values[float(f"{value:.3g}")] += 1

    @property
    def mean(self) -> float:
        return self._sum / self.count

    @property
    def sd(self) -> float:
        return math.sqrt(max(self._squares - self._sum * self.mean, 0) / (self.count - 1))

    def quantile(self, share: float) -> float:
        values = sorted(self._values)
        ranks = list(accumulate(self._values[value] for value in values))
        at = share * (self.count - 1)
        low, high = (values[bisect_right(ranks, rank)] for rank in (math.floor(at), math.ceil(at)))
        return low + (high - low) * (at % 1)


@dataclass(slots=True)
class Correlation:
    """Pearson's, by Welford's running sums."""

    count: int = 0
    _mean_x: float = 0.0
    _mean_y: float = 0.0
    _xx: float = 0.0
    _yy: float = 0.0
    _xy: float = 0.0

    def add(self, x: float, y: float) -> None:
        self.count += 1
        dx, dy = x - self._mean_x, y - self._mean_y
        self._mean_x += dx / self.count
        self._mean_y += dy / self.count
        self._xx += dx * (x - self._mean_x)
        self._yy += dy * (y - self._mean_y)
        self._xy += dx * (y - self._mean_y)

    @property
    def r(self) -> float | None:
        if self.count < LEAST_FOR_CORRELATION or not self._xx * self._yy:
            return None
        return self._xy / math.sqrt(self._xx * self._yy)


class Cohort:
    """Each patient's earliest measured study. A patient's studies must come together, in order."""

    def __init__(self) -> None:
        self.patients = 0
        self.correlations = defaultdict[tuple[str, str], Correlation](Correlation)
        self._spreads = defaultdict[tuple[str, str, str], Spread](Spread)
        self._ethnic_groups = Counter[str]()
        self._spellings: dict[str, str] = {}
        self._counted = ""

    def add(self, case: Case) -> None:
        measured = {column: case.row[column] for column in MEASURES if column in case.row}
        if not measured or (case.patient and case.patient == self._counted):
            return
        self._counted = case.patient
        self.patients += 1
        age, sex = case.trusted("age"), _SEXES.get(case.trusted("sex"))
        groups = {
            "all": "All",
            "age": age and _AGE_GROUPS[bisect_right(_AGE_LIMITS, age)],
            "sex": sex,
            "ethnic group": self._ethnic_group(case.row.get("ethnic_group", "")),
        }
        for by, group in groups.items():
            for column, value in measured.items():
                if group:
                    self._spreads[by, group, column].add(value)
        traits = (age, float(sex == "Male") if sex else None, case.trusted("weight"))
        known = {name: one for name, one in zip(TRAITS, traits, strict=True) if one is not None}
        for (first, x), (second, y) in combinations((known | measured).items(), 2):
            self.correlations[first, second].add(x, y)

    def spreads(self, by: str) -> dict[str, dict[str, Spread]]:
        """By measure and then by group, for the groups that are large enough."""
        groups = {
            "all": ["All"],
            "age": _AGE_GROUPS,
            "sex": _SEXES.values(),
            "ethnic group": dict(self._ethnic_groups.most_common(_MOST_ETHNIC_GROUPS)),
        }[by]
        found = {
            column: {
                group: spread
                for group in groups
                if (spread := self._spreads[by, group, column]).count >= LEAST_IN_GROUP
            }
            for column in MEASURES
        }
        return {column: some for column, some in found.items() if some}

    def _ethnic_group(self, text: str) -> str | None:
        folded = " ".join(text.casefold().split())
        if not folded or folded in _NOT_RECORDED:
            return None
        if len(self._spellings) < _MOST_SPELLINGS:
            self._spellings.setdefault(folded, text)
        if group := self._spellings.get(folded):
            self._ethnic_groups[group] += 1
        return group
