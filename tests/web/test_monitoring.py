"""Health, metrics and the API's description."""

import re

from service.node.folder import DataFolder
from service.web import api
from tests.node.images import image
from tests.node.support import associate, connected, process, send, store, until
from tests.peers import LOOPBACK, ROOT, free_port


def test_metrics_count_what_happened(run_site):
    dead = f"DEAD@{LOOPBACK}:{free_port()}"
    allow = [{"ae_title": "MODALITY", "address": LOOPBACK}]
    with run_site(send_to=[dead], allow=allow) as site:
        before = site.metrics()
        send(site.node, "a", PatientWeight=231)
        until(site.node, "a", lambda study: study.reason)
        process(site.node, "b", [1], StudyDescription="failed")
        assert associate(site.node.port, calling="STRANGER").is_rejected
        after = site.metrics()
    for name, more in {
        'habitus_objects_total{outcome="stored"}': 4,
        'habitus_associations_total{outcome="accepted"}': 2,
        'habitus_associations_total{outcome="denied"}': 1,
        'habitus_analyses_total{outcome="new"}': 1,
        'habitus_analyses_total{outcome="failed"}': 1,
        "habitus_analysis_seconds_count": 1,
        'habitus_studies{state="failed"}': 1,
        "habitus_studies_to_review": 1,
        f'habitus_deliveries{{destination="{dead}",state="pending"}}': 2,
    }.items():
        assert after[name] - before[name] == more, name
    failing = f'habitus_destination_failing_seconds{{destination="{dead}"}}'
    assert before[failing] == 0 < after[failing]


def test_health_follows_the_disk(site, monkeypatch):
    assert site.stranger.get("/healthz").json() == {"status": "ok", "problems": []}
    monkeypatch.setattr(DataFolder, "free_mb", lambda _: 0)
    with connected(site.node.port) as association:
        assert store(association, image("a")) == 0xA700
    answer = site.stranger.get("/healthz")
    assert answer.status_code == 503 and "disk" in answer.json()["problems"][0]
    assert site.metrics()["habitus_healthy"] == 0


def test_health_and_the_pages_say_when_the_database_is_down(run_site, postgres):
    with run_site(database_url=postgres.new_database()) as site:
        postgres.stop()
        try:
            assert site.stranger.get("/healthz").json()["problems"] == ["The ledger cannot be read"]
            assert site.metrics()["habitus_healthy"] == 0
            assert site.user.get("/").status_code == 503
        finally:
            postgres.start()
        assert site.stranger.get("/healthz").status_code == 200


def test_an_unexpected_fault_quotes_nothing(site, monkeypatch, capfd):
    monkeypatch.setattr(api.worklist, "search", lambda *_: int("Quilliam"))
    answer = site.api.get("/api/studies")
    assert answer.status_code == 500 and "ValueError" in answer.text
    assert "Quilliam" not in answer.text + "".join(capfd.readouterr())


def test_the_manual_lists_every_call_and_metric(site):
    manual = (ROOT / "docs" / "api.md").read_text()
    schema = site.stranger.get("/openapi.json").json()
    calls = {f"{verb.upper()} {path}" for path, verbs in schema["paths"].items() for verb in verbs}
    assert set(re.findall(r"(?m)^\| `((?:GET|POST) \S+)`", manual)) == calls
    assert schema["paths"]["/api/studies"]["get"]["security"] == [{"HTTPBearer": []}]
    families = re.findall(r"# TYPE (habitus_\w+)", site.stranger.get("/metrics").text)
    names = {name for name in families if not name.endswith("_created")}
    assert set(re.findall(r"(?m)^\| `(habitus_\w+)`", manual)) == names
