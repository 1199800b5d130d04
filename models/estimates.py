"""What a model says about one property of a scan."""

from dataclasses import dataclass

UNSURE = "The estimate is too unsure to compare"


@dataclass(frozen=True)
class ModelId:
    """The version changes whenever the weights do."""

    name: str
    version: str


@dataclass(frozen=True)
class Estimate:
    """A number with its interval, or a class with its probability.

    `doubt` says why there is no value, or why the value is too weak to contradict a header.
    """

    value: float | str | None = None
    low: float | None = None
    high: float | None = None
    confidence: float | None = None
    doubt: str | None = None
    model: ModelId | None = None
