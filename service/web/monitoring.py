"""`/healthz` and `/metrics`. They need no login, so they hold no patient data."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from service.node import meters
from service.node.ledger.database import LedgerError
from service.node.ledger.schema import now
from service.node.node import Node
from service.web.queue import Queue, queue
from service.web.site import Here

router = APIRouter(tags=["monitoring"])


@dataclass(frozen=True)
class Health:
    status: Literal["ok", "failing"]
    problems: list[str]


@router.get("/healthz", responses={503: {"model": Health}})
def healthz(site: Here, response: Response) -> Health:
    """200 while the node can take images and analyze them, and otherwise 503."""
    problems = site.node.problems()
    response.status_code = 503 if problems else 200
    return Health("failing" if problems else "ok", problems)


@router.get("/metrics", response_class=Response)
def metrics(site: Here) -> Response:
    """Prometheus text format."""
    text = generate_latest(meters.REGISTRY) + generate_latest(_Gauges(site.node))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Gauges(Collector):
    def __init__(self, node: Node) -> None:
        self._node = node

    def collect(self) -> Iterator[Metric]:
        yield _gauge("healthy", "1 while /healthz answers 200", not self._node.problems())
        try:
            with self._node.ledger.read() as db:
                view = queue(db, self._node)
        except LedgerError:
            return
        yield from _of_queue(view)


def _of_queue(view: Queue) -> Iterator[Metric]:
    yield _gauge("studies_to_review", "Studies with an open flag", view.to_review)
    yield _gauge("queue_wait_seconds", "The longest wait for a worker", _age(view.waiting_since))
    yield _gauge("disk_free_bytes", "Free space in the data folder", view.free_mb * 2**20)
    yield _gauge("disk_reserve_bytes", "Below this, images are refused", view.min_free_mb * 2**20)
    studies = GaugeMetricFamily("habitus_studies", "Studies by state", labels=["state"])
    for state, count in view.studies.items():
        studies.add_metric([state], count)
    objects = GaugeMetricFamily(
        "habitus_deliveries", "Objects by destination and state", labels=["destination", "state"]
    )
    failing = GaugeMetricFamily(
        "habitus_destination_failing_seconds",
        "How long an object that is still owed has been failing",
        labels=["destination"],
    )
    for name, outbox in view.destinations.items():
        failing.add_metric([name], _age(outbox.failing_since))
        for delivery_state, count in outbox.objects.items():
            objects.add_metric([name, delivery_state], count)
    yield from (studies, objects, failing)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"habitus_{name}", meaning, float(value))


def _age(since: datetime | None) -> float:
    return max((now() - since).total_seconds(), 0) if since else 0
