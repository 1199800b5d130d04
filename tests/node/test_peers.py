"""The test peers stay on loopback."""

import os
import socket
import subprocess
import sys

import psutil
import pytest

from tests.peers import LOOPBACK, Orthanc, StoreScp, loopback_library


def confined(script, **environment):
    environment = {**os.environ, "LD_PRELOAD": loopback_library(), **environment}
    command = [sys.executable, "-c", f"import socket; {script}"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_library_moves_a_wildcard_bind_to_loopback():
    bound = confined("s = socket.socket(); s.bind(('', 0)); print(s.getsockname()[0])")
    assert bound.stdout.strip() == LOOPBACK
    assert "OSError" in confined("socket.socket(socket.AF_INET6).bind(('', 0))").stderr


def test_the_library_stops_and_records_a_connection_to_another_address(tmp_path):
    with socket.create_server(("127.0.0.2", 0)) as server:
        host, port = server.getsockname()
        tried = confined(f"socket.socket().connect({(host, port)})", REACHED=tmp_path / "reached")
    assert "unreachable" in tried.stderr
    assert f"{host}:{port}" in (tmp_path / "reached").read_text().split()


@pytest.mark.parametrize("peer", [StoreScp, Orthanc])
def test_a_peer_listens_on_loopback_alone(peer, tmp_path):
    with peer(tmp_path) as server:
        links = psutil.Process(server.process.pid).net_connections()
    assert {link.laddr.ip for link in links} == {LOOPBACK}
