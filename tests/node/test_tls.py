"""TLS in and out, with DCMTK at the other end."""

import socket
import ssl
import subprocess
from types import SimpleNamespace

import httpx
import pytest

from service.errors import HabitusError
from service.node.delivery.choice import transport_for
from service.node.entity import tls_context
from service.node.peers import DicomDestination, ServerTls, WebhookDestination
from service.web.server import Dashboard
from tests.node.images import write_study
from tests.node.mocks import scripted_web
from tests.node.support import finish, process
from tests.peers import LOOPBACK, StoreScp, dcmtk, storescu, tool


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Self-signed certificates for 127.0.0.1, each its own authority."""
    folder = tmp_path_factory.mktemp("keys")
    made = {}
    for name in ("node", "pacs", "stranger"):
        key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -days 2".split()
        names = ["-addext", f"subjectAltName=IP:{LOOPBACK}"]
        command = [tool("openssl"), *request, *names, "-keyout", key, "-out", certificate]
        subprocess.run(command, check=True, capture_output=True)
        made[name] = {"private_key": key, "certificate": certificate}
    return SimpleNamespace(**made)


def as_dcmtk(own, trusted):
    return ["+tls", own["private_key"], own["certificate"], "+cf", trusted["certificate"]]


def mutual(own, trusted):
    return {**own, "ca": trusted["certificate"]}


def test_mutual_tls_in_and_out(run_node, keys, tmp_path):
    tls = mutual(keys.node, keys.pacs)
    with StoreScp(tmp_path / "pacs", *as_dcmtk(keys.pacs, keys.node)) as pacs:
        target = DicomDestination(ae_title="PACS", host=LOOPBACK, port=pacs.port, tls=tls)
        with run_node(tls=tls, destinations={"pacs": target}) as node:
            files = write_study(tmp_path, "a", size=256)
            storescu(node.port, *files, options=as_dcmtk(keys.pacs, keys.node))
            assert finish(node, "a").state == "done"
    assert len(pacs.files()) == 2


@pytest.mark.parametrize("asks_for_certificate", [False, True])
def test_who_gets_past_the_handshake(run_node, keys, asks_for_certificate):
    def echoes(*options):
        return dcmtk("echoscu", *options, LOOPBACK, node.port, check=False).returncode == 0

    tls = mutual(keys.node, keys.pacs) if asks_for_certificate else keys.node
    with (
        run_node(tls=tls, idle_seconds=3600) as node,
        socket.create_connection((LOOPBACK, node.port)) as stalled,
    ):
        stalled.sendall(b"\x16\x03")
        assert echoes(*as_dcmtk(keys.pacs, keys.node))
        assert not echoes()
        assert echoes(*as_dcmtk(keys.stranger, keys.node)) != asks_for_certificate
        assert echoes("+tla", "+cf", keys.node["certificate"]) != asks_for_certificate


def test_a_destination_must_prove_its_signature_and_its_name(keys, tmp_path):
    def echo(host, trusted):
        tls = mutual(keys.node, trusted)
        target = DicomDestination(ae_title="PACS", host=host, port=pacs.port, tls=tls)
        transport_for(target, "HABITUS").echo()

    with StoreScp(tmp_path / "pacs", *as_dcmtk(keys.pacs, keys.node)) as pacs:
        echo(LOOPBACK, keys.pacs)
        for host, trusted in ((LOOPBACK, keys.stranger), ("localhost", keys.pacs)):
            with pytest.raises(HabitusError, match="certificates"):
                echo(host, trusted)


def test_https_with_a_private_authority_and_a_client_certificate(run_node, keys):
    with scripted_web(tls=tls_context(ServerTls(**mutual(keys.pacs, keys.node)))) as web:
        for tls in (None, mutual(keys.node, keys.stranger), {"ca": keys.pacs["certificate"]}):
            with pytest.raises(HabitusError):
                transport_for(WebhookDestination(url=web.url, tls=tls), "HABITUS").echo()
        assert web.requests == []
        hook = WebhookDestination(url=web.url, tls=mutual(keys.node, keys.pacs))
        with run_node(destinations={"hook": hook}) as node:
            assert process(node, "a").state == "done"


def test_an_unusable_key_is_named_at_the_start(run_node, keys):
    mismatched = {**keys.node, "private_key": keys.pacs["private_key"]}
    with pytest.raises(HabitusError, match=r"pacs\.key"), run_node(tls=mismatched):
        pass


def test_the_dashboard_over_https(run_node, keys):
    trust = ssl.create_default_context(cafile=keys.node["certificate"])
    with run_node(http_port=0, http_tls=keys.node) as node, Dashboard(node) as dashboard:
        answer = httpx.get(dashboard.login_url, verify=trust, trust_env=False, timeout=180)
    assert dashboard.url.startswith("https://")
    assert "Secure" in answer.headers["Set-Cookie"]
