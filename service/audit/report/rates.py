"""How often each field is missing or implausible: overall, by scanner and by month."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from dicom_sr.checks import CHECKS
from dicom_sr.results import Verdict
from service.audit.report.case import Case

# A study that has any of the fields flagged.
ANY = "any"


@dataclass(slots=True)
class Rate:
    """Counts of studies."""

    studies: int = 0
    missing: int = 0
    plausible: int = 0
    implausible: int = 0

    def add(self, verdict: str) -> None:
        self.studies += 1
        self.missing += verdict == Verdict.MISSING
        self.plausible += verdict == Verdict.PLAUSIBLE
        self.implausible += verdict == Verdict.IMPLAUSIBLE


def _by_field() -> defaultdict[str, Rate]:
    return defaultdict(Rate)


class Rates:
    def __init__(self) -> None:
        self.overall = _by_field()
        self.by_scanner = defaultdict[str, defaultdict[str, Rate]](_by_field)
        self.by_month = defaultdict[str, defaultdict[str, Rate]](_by_field)
        self.scanner_months = defaultdict[str, defaultdict[str, Rate]](_by_field)
        self.reasons = defaultdict[tuple[str, str], Counter[str]](Counter)
        self.flagged_months = defaultdict[tuple[str, str], set[str]](set)
        self._claimed: set[str] = set()

    def add(self, case: Case) -> None:
        verdicts = {name: found.verdict for name, found in case.checks.items()}
        flagged = Verdict.IMPLAUSIBLE in verdicts.values()
        verdicts[ANY] = Verdict.IMPLAUSIBLE if flagged else Verdict.PLAUSIBLE
        for name, verdict in verdicts.items():
            self.overall[name].add(verdict)
            self.by_scanner[case.scanner][name].add(verdict)
            if case.month:
                self.by_month[case.month][name].add(verdict)
        if case.month:
            self.scanner_months[case.scanner][case.month].add(verdicts[ANY])
        for name, found in case.checks.items():
            if found.header is not None or found.verdict == Verdict.MISSING:
                self._claimed.add(name)
            if found.verdict == Verdict.IMPLAUSIBLE:
                self.reasons[case.scanner, name][found.reason or ""] += 1
                self.flagged_months[case.scanner, name].update([case.month] if case.month else [])

    @property
    def fields(self) -> list[str]:
        """The checks that a header can make a claim for."""
        return [name for name in CHECKS if name in self._claimed]

    def fields_with(self, verdict: str) -> list[str]:
        return [name for name in self.fields if getattr(self.overall[name], verdict)]

    @property
    def scanners(self) -> list[str]:
        """The busiest first."""
        return sorted(self.by_scanner, key=lambda name: (-self.by_scanner[name][ANY].studies, name))
