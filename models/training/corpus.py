"""Real CT for training and evaluation. The caller reads the DICOM and supplies these."""

from collections.abc import Callable
from dataclasses import dataclass

from models.scan import Scan

# Never trained or tuned on: the test suite's own patients.
TEST_PATIENTS = frozenset({"KiTS-00001", "Lung_Dx-A0002"})


@dataclass(frozen=True, kw_only=True)
class Series:
    """A CT series, and what its header says. `open` reads it afresh."""

    patient: str
    uid: str
    open: Callable[[], Scan]
    weight_kg: float | None = None
    kernel_class: str | None = None

    @property
    def held_out(self) -> bool:
        return self.patient in TEST_PATIENTS
