"""The layout of an audit's folder."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class AuditFolder:
    root: Path

    @property
    def results(self) -> Path:
        """The finished studies. The tables and the report are made from it."""
        return self.root / "audit.sqlite"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def unfinished(self) -> Path:
        """What only a running audit needs. It holds identifiers, and goes when the audit ends."""
        return self.root / "unfinished"

    @property
    def listing(self) -> Path:
        return self.unfinished / "listing.sqlite"

    @property
    def images(self) -> Path:
        """One folder for each study that is being retrieved or analyzed."""
        return self.unfinished / "images"

    def is_finished(self) -> bool:
        return self.report.exists() and not self.unfinished.exists()
