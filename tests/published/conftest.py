import socket
from ipaddress import ip_address

import pytest

from tests.published import benchmark, checkpoints


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """An empty models folder. TotalSegmentator gets an empty home with its reporting off."""
    home = tmp_path / "totalsegmentator"
    home.mkdir()
    (home / "config.json").write_text('{"send_usage_stats": false}')
    monkeypatch.setenv("TOTALSEG_HOME_DIR", str(home))
    monkeypatch.setenv("HABITUS_MODELS_DIR", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    """Whatever the references try, no name is looked up and nothing leaves this machine."""
    look_up = socket.getaddrinfo

    def loopback(host, *rest, **named):
        assert ip_address(host).is_loopback
        return look_up(host, *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", loopback)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(scope="session")
def stack_in():
    return benchmark.stack_in


@pytest.fixture(scope="session")
def small(tmp_path_factory, data):
    """One small folder of each kind. Copy it before changing it."""
    base = tmp_path_factory.mktemp("small")
    plans, spine = checkpoints.small_plans(data, residual=True), checkpoints.spine_plans(data)
    return {
        "body-stats": checkpoints.body_stats_folder(base / "ct", "ct", crop_size=[32, 32, 32]),
        "tissue": checkpoints.nnunet_folder(base / "tissue", plans),
        "vertebrae": checkpoints.nnunet_folder(
            base / "vertebrae", spine, "3d_fullres", checkpoints.SPINE, folds=(0,)
        ),
    }
