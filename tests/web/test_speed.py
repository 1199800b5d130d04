import psutil

from service.node.folder import DataFolder
from tests.web.bench_pages import PAGES, TARGET_MS, fill, measure


def test_every_page_meets_the_target_at_100_000_studies(run_site, tmp_path):
    """In CPU time, the client's included, which other work on the machine disturbs least."""
    fill(DataFolder(tmp_path / "data"), 100_000)
    with run_site() as site:
        assert "100,000" in site.page("/")
        cpu_ms = {path: measure(site.user, psutil.Process(), path, 3)[1] for path in PAGES}
    assert {path: ms for path, ms in cpu_ms.items() if ms > TARGET_MS} == {}
