"""`models fetch`, always against a server of the test's own."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from models.published import store
from models.published.releases import RELEASES
from service.errors import HabitusError
from tests.published.test_import import habitus_models

NAME = "vertebrae-6mm"


class Release(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if self.path != f"/{RELEASES[NAME]}.zip":
            return self.send_error(404)
        resumes = self.headers["Range"] and self.headers["If-Range"] == server.etag
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        server.starts.append(start)
        self.send_response(206 if resumes else 200)
        self.send_header("ETag", server.etag)
        self.send_header("Content-Length", str(len(server.body) - start))
        self.end_headers()
        return self.wfile.write(server.body[start : server.stop])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(small, tmp_path):
    inner = tmp_path / "release" / RELEASES[NAME] / "nnUNetTrainer__nnUNetPlans__3d_fullres"
    shutil.copytree(small["vertebrae"], inner)
    archive = Path(shutil.make_archive(tmp_path / "archive", "zip", tmp_path / "release"))
    with HTTPServer(("127.0.0.1", 0), Release) as server:
        server.body, server.etag, server.stop, server.starts = archive.read_bytes(), '"1"', None, []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def fetch(server, name=NAME):
    return habitus_models("fetch", name, "--from", f"http://127.0.0.1:{server.server_port}")


@pytest.mark.parametrize("changed", [False, True])
def test_a_broken_download_resumes_unless_the_file_changed(server, root, changed):
    server.stop = 2**17
    with pytest.raises(HabitusError, match="again to resume"):
        fetch(server)
    assert store.read(root, store.Slot.VERTEBRAE) is None
    server.stop, server.etag = None, '"2"' if changed else '"1"'
    output = fetch(server)
    assert server.starts == [0, 0 if changed else 2**17]
    assert "100%" in output and "Apache-2.0" in output
    assert store.read(root, store.Slot.VERTEBRAE).name == f"totalsegmentator-{NAME}"
    assert len(list(root.iterdir())) == 2


def test_a_damaged_download_is_deleted(server, root):
    middle = len(server.body) // 2
    server.body = server.body[:middle] + bytes(64) + server.body[middle + 64 :]
    with pytest.raises(HabitusError, match="arrived damaged"):
        fetch(server)
    assert not list(root.iterdir())


@pytest.mark.parametrize(
    ("name", "message"), [("vertebrae", "answered 404"), ("body-stats", "from their authors")]
)
def test_what_is_not_there_is_explained(server, name, message):
    with pytest.raises(HabitusError, match=message):
        fetch(server, name)
