"""Who gets in, and that text stays text."""

import json
import socket
import stat
import subprocess
import sys

import httpx
import pytest

from service.errors import HabitusError
from service.web import access, api, pages
from service.web.server import Dashboard
from tests.node.images import ACCESSION, NAME, PATIENT_ID, make_uid
from tests.node.mocks import scripted_web
from tests.node.support import process, send
from tests.peers import LOOPBACK, ROOT, NodeProcess

MARKUP = '"><img src=x onerror=alert(1)>'


def routes(router):
    for route in router.routes:
        [method] = route.methods
        yield method, route.path.format(study_id=1, flag_id=1, kind="json")


def test_every_page_and_every_call_needs_a_login(site):
    study = process(site.node, "a", PatientWeight=231)
    wrong = site.client(headers={"Authorization": "Bearer " + "x" * 43})
    for client in (site.stranger, wrong):
        for method, path in routes(api.router):
            assert client.request(method, path).status_code == 401, path
        for method, path in routes(pages.router):
            answer = client.request(method, path, data={"decision": "dismissed"})
            assert (answer.status_code, answer.headers["Location"][:6]) == (303, "/login"), path
    assert site.flags(study)[0]["reviews"] == []


def test_what_is_open_to_all_holds_no_patient_data(site):
    process(site.node, "a", PatientWeight=231)
    for path in ("/healthz", "/metrics", "/openapi.json", "/login", "/static/style.css"):
        text = site.stranger.get(path).raise_for_status().text
        for secret in (
            *NAME.split("^"),
            PATIENT_ID,
            ACCESSION,
            make_uid("a"),
            site.dashboard.token,
        ):
            assert secret not in text


def test_signing_in_and_out(site):
    browser, token = site.stranger, site.dashboard.token
    for wrong in ("", "ü" * 43, token[:-1]):
        assert browser.post("/login", data={"token": wrong}).status_code == 401
    assert browser.get("/login", params={"ticket": token}).status_code == 401
    answer = browser.post("/login", data={"token": f" {token}\n", "to": "/trends"})
    assert answer.headers["Location"] == "/trends"
    assert "HttpOnly" in answer.headers["Set-Cookie"] and token not in answer.headers["Set-Cookie"]
    assert browser.get("/api/studies").status_code == 200

    kept = site.client(cookies=dict(site.user.cookies))
    assert kept.get("/").status_code == 200
    site.submit("/logout")
    assert kept.get("/").status_code == 303


@pytest.mark.parametrize("to", ["//other.invalid", "https://other.invalid", "/\\other.invalid"])
def test_a_login_leads_only_to_our_own_pages(site, to):
    answer = site.stranger.post("/login", data={"token": site.dashboard.token, "to": to})
    assert answer.headers["Location"] == "/"


def test_a_session_ends(site, monkeypatch):
    monkeypatch.setattr(access, "SESSION_SECONDS", 0)
    site.user.get(site.dashboard.login_url)
    assert site.user.get("/").status_code == 303


def test_the_token_is_private_and_outlasts_a_restart_but_the_link_does_not(run_site):
    with run_site() as first:
        assert stat.S_IMODE(first.node.folder.token_file.stat().st_mode) == 0o600
        assert first.dashboard.url.startswith(f"http://{LOOPBACK}:")
    with run_site(http_port=first.dashboard.port) as second:
        assert second.dashboard.token == first.dashboard.token
        assert second.stranger.get(first.dashboard.login_url).status_code == 401


def test_an_emptied_token_file_lets_nobody_in(run_node):
    with run_node(http_port=0) as node:
        node.folder.token_file.write_text("\n")
        with pytest.raises(HabitusError, match="at least 20"), Dashboard(node):
            pass


def test_a_session_alone_changes_nothing(site):
    """A browser sends its cookie with a form from any site. Only our pages hold the CSRF token."""
    study = process(site.node, "a", PatientWeight=231)
    for router, status in ((pages.router, 403), (api.router, 401)):
        for path in [path for method, path in routes(router) if method == "POST"]:
            for csrf in ({}, {"csrf": "guess"}):
                answer = site.user.post(path, data={"decision": "dismissed", **csrf})
                assert answer.status_code == status, path
    assert site.user.post("/logout").status_code == 403
    assert site.flags(study)[0]["reviews"] == []
    assert site.submit("/flags/1/reviews", decision="dismissed").status_code == 303
    assert site.flags(study)[0]["decision"] == "dismissed"


def test_a_foreign_host_name_gets_nothing(run_site):
    with run_site(http_names=["qc.example.org"]) as site:
        for host, status in (("other.invalid", 400), ("QC.example.org", 200), ("localhost:9", 200)):
            for path in ("/api/studies", "/metrics"):
                assert site.api.get(path, headers={"Host": host}).status_code == status


def test_pages_are_not_cached_or_framed_and_run_no_inline_script(site):
    headers = site.user.get("/").headers
    assert headers["Cache-Control"] == "no-store"
    policy = headers["Content-Security-Policy"]
    assert "default-src 'self'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_header_text_and_notes_stay_text(site):
    words = ("PatientName", "PatientID", "AccessionNumber", "StudyDescription", "StationName")
    study = process(site.node, "a", PatientWeight=231, **dict.fromkeys(words, MARKUP))
    site.review(study, "confirmed", note=f"</textarea>{MARKUP}", reviewer=MARKUP)
    shown = [site.page(path) for path in ("/", "/studies/1", "/corrections", "/trends")]
    shown += [site.page("/", q=MARKUP), site.page("/login", to=MARKUP)]
    shown.append(site.user.get("/", params={MARKUP: 1}).text)
    for html in shown:
        assert "&lt;img src=x" in html and "<img src=x" not in html


def test_a_large_body_is_refused(site):
    assert site.stranger.post("/login", data={"token": "x" * 100_000}).status_code == 413


def test_a_port_in_use_is_named(run_site):
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(HabitusError, match=f"{port}.*--http-port"), run_site(http_port=port):
            pass


def test_habitus_serve_logs_no_secret_and_reports_to_nobody(tmp_path):
    with scripted_web() as collector:
        settings = {"workers": 1, "quiet_seconds": 0, "log_level": "debug", "log_format": "json"}
        node = NodeProcess(tmp_path, module="tests.node.serve_stand_in", **settings)
        node.popen["env"] |= {
            "FASTAPI_OTEL_AUTO_CONFIGURE": "true",
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        }
        with node, httpx.Client(base_url=node.url, trust_env=False, timeout=180) as browser:
            send(node, "a")
            node.wait(make_uid("a"))
            browser.post("/login", data={"token": PATIENT_ID})
            browser.post("/login", data={"token": node.token})
            assert ACCESSION in browser.get("/", params={"q": PATIENT_ID}).text
    assert node.process.returncode == 0
    assert {"dashboard", "login_refused"} <= {json.loads(x)["event"] for x in node.log.splitlines()}
    for secret in (node.token, "ticket", PATIENT_ID):
        assert secret not in node.log
    assert collector.requests == []


def test_the_dashboard_loads_no_network_runtime():
    script = "import sys, service.web.server; assert not {'openvino', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
