"""Scanners on which too many patients weigh exactly the same."""

import math
import sqlite3
from collections import Counter, defaultdict
from dataclasses import dataclass

from service.audit.report.case import Case

# People round their weight, so one honest value may be shared by this many of them.
_HONEST_SHARE = 0.15
_LEAST_SHARE = 0.25
_MOST_CHANCE = 1e-4
HEAVIEST_KG = 200


@dataclass(frozen=True)
class Placeholder:
    """With `months`, the value stands out only in those, and only they are counted."""

    scanner: str
    weight: float
    patients: int
    of_patients: int
    months: tuple[str, ...] = ()


class Placeholders:
    """Counts a patient once on each scanner. A patient's studies must come one after another."""

    def __init__(self) -> None:
        self.histogram = Counter[int]()
        self._patient = ""
        self._scanners: set[str] = set()
        # A temporary file: there can be nearly as many scanners, months and weights as studies.
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE weights (scanner, month, kg)")

    def add(self, case: Case) -> None:
        if case.patient != self._patient or not case.patient:
            self._patient, self._scanners = case.patient, set()
        weight = case.checks.get("weight")
        if weight is None or weight.header is None or case.scanner in self._scanners:
            return
        if not self._scanners:
            self.histogram[min(round(weight.header), HEAVIEST_KG)] += 1
        self._scanners.add(case.scanner)
        values = (case.scanner, case.month, weight.header)
        self._db.execute("INSERT INTO weights VALUES (?, ?, ?)", values)

    def found(self) -> list[Placeholder]:
        overall = {
            (scanner, kg): Placeholder(scanner, kg, count, total)
            for scanner, _, kg, count, total in self._too_common("NULL")
        }
        monthly = defaultdict[tuple[str, float], list[tuple[str, int, int]]](list)
        for scanner, month, kg, count, total in self._too_common("month"):
            if month and (scanner, kg) not in overall:
                monthly[scanner, kg].append((month, count, total))
        found = list(overall.values())
        for (scanner, kg), some in monthly.items():
            months, counts, totals = zip(*sorted(some), strict=True)
            found.append(Placeholder(scanner, kg, sum(counts), sum(totals), months))
        return sorted(found, key=lambda one: (-one.patients, one.scanner, one.weight))

    def close(self) -> None:
        self._db.close()

    def _too_common(self, period: str) -> list[tuple[str, str | None, float, int, int]]:
        query = f"""
            SELECT scanner, {period} AS period, kg, count(*),
                sum(count(*)) OVER (PARTITION BY scanner, {period})
            FROM weights GROUP BY scanner, period, kg
        """
        return [found for found in self._db.execute(query) if _is_too_common(*found[3:])]


def _is_too_common(count: int, total: int) -> bool:
    """By Chernoff's bound on the chance that an honest value is this common."""
    share = count / total
    pairs = ((share, _HONEST_SHARE), (1 - share, 1 - _HONEST_SHARE))
    divergence = sum(seen * math.log(seen / honest) for seen, honest in pairs if seen)
    return share >= _LEAST_SHARE and math.exp(-total * divergence) < _MOST_CHANCE
