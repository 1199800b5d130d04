"""Header against estimate, and the cases in which they lie farthest apart."""

import math
import random
from collections import Counter, defaultdict

from dicom_sr.checks import CHECKS
from dicom_sr.results import Verdict
from service.audit.report.case import Case, Finding

MOST_POINTS = 2000
_MOST_CASES = 10


class Agreement:
    """`points` holds (estimate, header) by check and verdict: all, or else a random sample."""

    def __init__(self) -> None:
        self.points = defaultdict[tuple[str, str], list[tuple[float, float]]](list)
        self.seen = Counter[tuple[str, str]]()
        self.classes = defaultdict[str, Counter[tuple[str, str]]](Counter)
        self.worst = defaultdict[str, list[Case]](list)
        self._random = random.Random(0)

    def add(self, case: Case) -> None:
        for name, found in case.checks.items():
            if found.verdict == Verdict.IMPLAUSIBLE:
                cases = self.worst[name]
                cases.append(case)
                cases.sort(key=lambda one: -_distance(name, one.checks[name]))
                del cases[_MOST_CASES:]
            if found.header is None or found.estimate is None:
                continue
            if not CHECKS[name].numeric:
                self.classes[name][found.header, found.estimate] += 1
            elif found.verdict != Verdict.NOT_ASSESSED:
                self._sample((name, found.verdict), (found.estimate, found.header))

    def _sample(self, key: tuple[str, str], point: tuple[float, float]) -> None:
        self.seen[key] += 1
        if self.seen[key] <= MOST_POINTS:
            self.points[key].append(point)
        elif (at := self._random.randrange(self.seen[key])) < MOST_POINTS:
            self.points[key][at] = point


def _distance(name: str, found: Finding) -> float:
    """By what factor the header misses the estimate. For a class, how sure the estimate is."""
    if not CHECKS[name].numeric:
        return found.confidence or 0.0
    if (found.header or 0) <= 0 or (found.estimate or 0) <= 0:
        return math.inf
    return abs(math.log(found.header / found.estimate))
