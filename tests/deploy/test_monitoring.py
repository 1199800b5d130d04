"""The alert rules under Prometheus's own tool, and every query against a real node's metrics."""

import json
import re
import subprocess

import pytest
import yaml

from tests.node.conftest import run_node
from tests.peers import ROOT, tool
from tests.web.conftest import run_site

__all__ = ["run_node", "run_site"]

FOLDER = ROOT / "deploy" / "monitoring"
RULES = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((FOLDER / "grafana.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]

# For each alert: a series, its samples while all is well, and its samples in trouble.
STORIES = {
    "HabitusDown": ('up{job="habitus"}', "1x90", "0x90"),
    "HabitusUnhealthy": ("habitus_healthy", "1x90", "0x90"),
    "HabitusDiskLow": ("habitus_disk_free_bytes", "20e9x90", "11e9x90"),
    "HabitusBacklog": ("habitus_queue_wait_seconds", "600x90", "0+60x90"),
    "HabitusDestinationFailing": ("habitus_destination_failing_seconds", "60x90", "0+60x90"),
    "HabitusStudiesNeedAttention": ('habitus_studies{state="failed"}', "0x90", "1x90"),
    "HabitusRefusesImages": ('habitus_objects_total{outcome="refused"}', "7x90", "7x80 8x9"),
    "HabitusTurnsSendersAway": ('habitus_associations_total{outcome="busy"}', "9x90", "9+1x90"),
}


def promtool(*arguments, **options):
    command = [tool("promtool"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_prometheus_loads_the_configuration_and_its_rules():
    promtool("check", "config", FOLDER / "prometheus.yml")


@pytest.mark.parametrize("alert", [rule["alert"] for rule in RULES])
def test_an_alert_fires_in_trouble_and_only_then(alert, tmp_path):
    series, *courses = STORIES[alert]
    reserve = {"series": "habitus_disk_reserve_bytes", "values": "1e9x90"}
    firing = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)'
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values}, reserve],
            "promql_expr_test": [
                {"expr": firing, "eval_time": "90m", "exp_samples": [{"value": count}]}
            ],
        }
        for count, values in enumerate(courses)
    ]
    story = tmp_path / "story.yml"
    story.write_text(json.dumps({"rule_files": [str(FOLDER / "alerts.yml")], "tests": tests}))
    promtool("test", "rules", story)


def test_the_dashboards_queries_parse(tmp_path):
    rules = [{"record": "panel", "expr": one.replace("$__rate_interval", "5m")} for one in QUERIES]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", "--lint=none", tmp_path / "panels.yml")


def test_a_node_has_every_metric_and_label_that_is_asked_for(run_site, tmp_path):
    with run_site(destinations={"out": {"type": "folder", "path": tmp_path / "out"}}) as site:
        promtool("check", "metrics", input=site.stranger.get("/metrics").text)
        samples = list(site.metrics())
    for query in (*QUERIES, *(rule["expr"] for rule in RULES)):
        for name, selector in re.findall(r"(habitus_\w+)(\{.*?\})?", query):
            found = " ".join(one for one in samples if one.partition("{")[0] == name)
            assert found, name
            for label, values in re.findall(r'(state|outcome)=~?"(.*?)"', selector):
                assert all(f'{label}="{value}"' in found for value in values.split("|")), query
