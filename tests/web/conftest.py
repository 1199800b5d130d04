from contextlib import closing, contextmanager

import httpx
import pytest

from service.web.server import Dashboard
from tests.node import stand_in
from tests.node.conftest import database_url, no_settings_from_outside, postgres, run_node
from tests.peers import DEADLINE_SECONDS

__all__ = ["database_url", "no_settings_from_outside", "postgres", "run_node"]


class Site:
    """A node with its dashboard. `api` has the token, `user` a session, `stranger` neither."""

    def __init__(self, node, dashboard):
        self.node, self.dashboard = node, dashboard
        self.stranger, self.user = self.client(), self.client()
        self.api = self.client(headers={"Authorization": f"Bearer {dashboard.token}"})
        self.user.get(dashboard.login_url)

    def client(self, **options):
        options = {"trust_env": False, "verify": False, "timeout": DEADLINE_SECONDS, **options}
        return httpx.Client(base_url=self.dashboard.url, **options)

    def get(self, path, **parameters):
        return self.api.get(f"/api{path}", params=parameters).raise_for_status().json()

    def page(self, path, **parameters):
        return self.user.get(path, params=parameters).raise_for_status().text

    def ids(self, **parameters):
        return [study["id"] for study in self.get("/studies", **parameters)["studies"]]

    def flags(self, study):
        return self.get(f"/studies/{study.id}")["study"]["flags"]

    def review(self, study, decision, **review):
        path = f"/api/flags/{self.flags(study)[0]['id']}/reviews"
        return self.api.post(path, json={"decision": decision, **review}).raise_for_status().json()

    def submit(self, path, **fields):
        """Post a form as one of the dashboard's pages would."""
        csrf = self.page("/").split('name="csrf" value="')[1].partition('"')[0]
        return self.user.post(path, data={"csrf": csrf, **fields})

    def metrics(self):
        lines = self.stranger.get("/metrics").raise_for_status().text.splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}


@pytest.fixture
def run_site(run_node):
    @contextmanager
    def run(analyze=stand_in.analyze, **values):
        with run_node(analyze, **{"http_port": 0, **values}) as node, Dashboard(node) as dashboard:
            site = Site(node, dashboard)
            with closing(site.api), closing(site.user), closing(site.stranger):
                yield site

    return run


@pytest.fixture
def site(run_site):
    with run_site() as site:
        yield site
