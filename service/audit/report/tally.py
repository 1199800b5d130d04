"""Everything that the report shows, gathered one study at a time."""

import re
from collections import Counter
from collections.abc import Sequence

from dicom_sr.results import Status
from service.audit.report.agreement import Agreement
from service.audit.report.case import case_of
from service.audit.report.cohort import Cohort
from service.audit.report.jumps import Jumps
from service.audit.report.placeholders import Placeholders
from service.audit.report.rates import ANY, Rates
from service.audit.rows import Row


class Tally:
    """Studies must come by patient, and then by date."""

    def __init__(self) -> None:
        self.studies = self.failed = self.measured = 0
        self.series = Counter[str]()
        self.reasons = Counter[tuple[str, str]]()
        self.models: set[str] = set()
        self.rates, self.agreement, self.cohort = Rates(), Agreement(), Cohort()
        self.placeholders, self.jumps = Placeholders(), Jumps()

    @property
    def checked(self) -> int:
        return self.rates.overall[ANY].studies

    @property
    def flagged(self) -> int:
        return self.rates.overall[ANY].implausible

    def add(self, rows: Sequence[Row]) -> None:
        self.studies += 1
        self.failed += any(row["status"] == Status.FAILED for row in rows)
        self.measured += any("l3_z_mm" in row for row in rows)
        for row in rows:
            self.series[row["status"]] += 1
            self.models.update(row["models"].split(", ") if "models" in row else ())
            if "reason" in row:
                self.reasons[row["status"], re.sub(r"^\d+ file", "Some file", row["reason"])] += 1
        case = case_of(rows)
        if case.checks:
            for part in (self.rates, self.agreement, self.cohort, self.placeholders, self.jumps):
                part.add(case)

    def close(self) -> None:
        self.placeholders.close()
