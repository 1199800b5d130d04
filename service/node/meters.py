"""What this process has counted since it started, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


def _counter(name: str, meaning: str, *outcomes: str) -> Counter:
    counter = Counter(f"habitus_{name}", meaning, ["outcome"], registry=REGISTRY)
    # A series that appears only with its first event hides that event from `increase`.
    for outcome in outcomes:
        counter.labels(outcome)
    return counter


OBJECTS = _counter("objects", "Objects received", "stored", "ignored", "refused")
ASSOCIATIONS = _counter("associations", "Associations requested", "accepted", "denied", "busy")
ANALYSES = _counter("analyses", "Attempts to analyze a study", "new", "unchanged", "failed")
ANALYSIS_SECONDS = Histogram(
    "habitus_analysis_seconds",
    "Time from a study's start in a worker to its new result",
    buckets=(2, 5, 10, 20, 40, 80, 160, 320, 640),
    registry=REGISTRY,
)
