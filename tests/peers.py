"""Real programs to test against. Each listens on a loopback port of its own."""

import atexit
import functools
import glob
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import requests
from pydicom import uid
from pydicom.filereader import read_file_meta_info

ROOT = Path(__file__).parents[1]
LOOPBACK = "127.0.0.1"
DEADLINE_SECONDS = 180

_reservations = []


def wait_until(condition, what="the condition", seconds=DEADLINE_SECONDS):
    """Return the condition's first true value."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, f"gave up waiting for {what}"
        # A long wait means a busy machine, which frequent looks would only slow further.
        time.sleep(min(0.05 + waited / 50, 0.5))
    return value


def free_port():
    """A port that stays free while its server is down, whichever tests run alongside.

    It lies below the range that the kernel hands out, and a UDP socket of the same number marks
    it as taken until this process ends.
    """
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        marker = socket.socket(type=socket.SOCK_DGRAM)
        try:
            marker.bind((LOOPBACK, port))
            with socket.socket() as trial:
                trial.bind((LOOPBACK, port))
        except OSError:
            marker.close()
        else:
            _reservations.append(marker)
            return port


def tool(name):
    """The path of a system program. pynetdicom installs scripts with the names of DCMTK's."""
    own = Path(sys.executable).parent
    folders = [folder for folder in os.get_exec_path() if Path(folder) != own]
    folders += ["/usr/sbin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"))]  # noqa: PTH207
    for folder in folders:
        path = shutil.which(name, path=folder)
        if path and b"pynetdicom" not in _start_of(path):
            return path
    pytest.skip(f"{name} is not installed")


def _start_of(path):
    with Path(path).open("rb") as file:
        return file.read(512)


@functools.cache
def loopback_library():
    """For LD_PRELOAD. Orthanc and storescp have no option that keeps them off the network."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    source, library = ROOT / "tests" / "node" / "loopback.c", f"{folder}/loopback.so"
    subprocess.run([tool("cc"), "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    return library


def _loopback_only():
    return {**os.environ, "TCP_NODELAY": "1", "LD_PRELOAD": loopback_library()}


def dcmtk(name, *arguments, check=True):
    """Run a DCMTK client. Its output, from both streams, is in `stdout`."""
    done = subprocess.run(
        [tool(name), *map(str, arguments)],
        env={**os.environ, "TCP_NODELAY": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=DEADLINE_SECONDS * 3,
    )
    assert not (check and done.returncode), done.stdout
    return done


def storescu(port, *paths, options=(), check=True):
    """Send files, or every file under folders, on one association."""
    flags = ["-R", "+sd", "+r", "-aec", "HABITUS", *_proposal(Path(paths[0])), *options]
    return dcmtk("storescu", *flags, LOOPBACK, port, *paths, check=check)


def _proposal(path):
    """storescu offers a compressed syntax only when told to."""
    first = min(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else path
    flags = {
        uid.JPEGLosslessSV1: ["-xs"],
        uid.JPEGLSLossless: ["-xt"],
        uid.JPEG2000Lossless: ["-xv"],
        uid.RLELossless: ["-xr"],
    }
    return flags.get(read_file_meta_info(first).TransferSyntaxUID, [])


class Server:
    """A child process that runs inside a `with` block, and can be stopped and started again."""

    stop_signal = signal.SIGKILL

    def __init__(self, folder, port=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        self.process = None
        self.command = []
        self.popen = {}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return (self.folder / "output.log").read_text(errors="replace")

    def start(self, wait=True):
        with (self.folder / "output.log").open("ab") as log:
            command = list(map(str, self.command))
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.popen)
        try:
            if wait:
                wait_until(self._alive_and_ready, f"{command[0]} to start")
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        return self

    def stop(self, number=None):
        """Signal the process, and return its exit code."""
        self.process.send_signal(number or self.stop_signal)
        return self.process.wait(DEADLINE_SECONDS)

    def ready(self):
        return self.port in self._listening()

    def _listening(self):
        links = psutil.Process(self.process.pid).net_connections()
        listening = [link.laddr for link in links if link.status == psutil.CONN_LISTEN]
        assert all(address.ip == LOOPBACK for address in listening), listening
        return {address.port for address in listening}

    def _alive_and_ready(self):
        assert self.process.poll() is None, self.log
        with suppress(psutil.Error):
            return self.ready()


class StoreScp(Server):
    """DCMTK's receiver. It writes what it gets to `received`."""

    def __init__(self, folder, *options, port=None):
        super().__init__(folder, port)
        self.received = self.folder / "received"
        self.received.mkdir(exist_ok=True)
        self.address = f"PACS@{LOOPBACK}:{self.port}"
        self.command = [tool("storescp"), *options, "-od", self.received, self.port]
        self.popen = {"env": _loopback_only()}

    def files(self):
        return sorted(self.received.iterdir())


class Orthanc(Server):
    """A PACS called ORTHANC. With `node_port`, it knows a node as the modality `habitus`.

    With `forward`, it sends the node every instance that it stores, the node's results included.
    """

    stop_signal = signal.SIGTERM

    def __init__(self, folder, *, node_port=None, forward=False, dicomweb=False, **configuration):
        super().__init__(folder)
        self.address = f"ORTHANC@{LOOPBACK}:{self.port}"
        self.url = f"http://{LOOPBACK}:{free_port()}"
        self.http = requests.Session()
        self.http.trust_env = False
        settings = {
            "StorageDirectory": str(self.folder / "storage"),
            "IndexDirectory": str(self.folder / "storage"),
            "DicomAet": "ORTHANC",
            "DicomPort": self.port,
            "HttpPort": int(self.url.rpartition(":")[2]),
            "RemoteAccessAllowed": False,
            "HttpThreadsCount": 4,
        }
        if node_port:
            settings["DicomModalities"] = {"habitus": ["HABITUS", LOOPBACK, node_port]}
        if forward:
            script = self.folder / "forward.lua"
            script.write_text("function OnStoredInstance(id) SendToModality(id, 'habitus') end\n")
            settings["LuaScripts"] = [str(script)]
        if dicomweb:
            plugin = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
            if not plugin.exists():
                pytest.skip("orthanc-dicomweb is not installed")
            settings["Plugins"] = [str(plugin)]
        (self.folder / "orthanc.json").write_text(json.dumps(settings | configuration))
        self.command = [tool("Orthanc"), self.folder / "orthanc.json"]
        self.popen = {"env": _loopback_only()}

    def ready(self):
        with suppress(requests.ConnectionError):
            return super().ready() and self.request("GET", "/system").ok

    def request(self, method, path, **content):
        response = self.http.request(method, self.url + path, timeout=DEADLINE_SECONDS, **content)
        response.raise_for_status()
        return response

    def upload(self, *paths):
        for path in paths:
            self.request("POST", "/instances", data=Path(path).read_bytes())

    def find(self, **query):
        """Orthanc's IDs of the instances that match, as in `find(Modality="SR")`."""
        return self.request(
            "POST", "/tools/find", json={"Level": "Instance", "Query": query}
        ).json()

    def download(self, instance, target):
        Path(target).write_bytes(self.request("GET", f"/instances/{instance}/file").content)
        return Path(target)


class Postgres(Server):
    stop_signal = signal.SIGINT

    def __init__(self, folder):
        super().__init__(folder)
        # The server refuses to run as root.
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            self.popen = {"user": "nobody"}
        self.popen["cwd"] = self.folder
        data = self.folder / "data"
        initdb = [tool("initdb"), "-D", data, "-U", "habitus", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run([*initdb, "--no-locale"], check=True, capture_output=True, **self.popen)
        self.command = [tool("postgres"), "-D", data, "-h", LOOPBACK, "-p", self.port, "-k", ""]
        self.command += ["-c", "fsync=off"]
        self._databases = 0

    def ready(self):
        import psycopg

        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True

    def new_database(self):
        """The URL of an empty database."""
        import psycopg

        self._databases += 1
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE ledger{self._databases}")
        return self._url(f"ledger{self._databases}")

    def _url(self, database):
        return f"postgresql://habitus@{LOOPBACK}:{self.port}/{database}"


@contextmanager
def postgres():
    """A running PostgreSQL, in a folder that its user can reach, unlike pytest's."""
    with tempfile.TemporaryDirectory() as folder, Postgres(folder) as server:
        yield server


class NodeProcess(Server):
    """`habitus serve`, with its settings in `config` and its data in `data_dir`."""

    stop_signal = signal.SIGTERM

    def __init__(self, folder, *, port=None, module="service.cli", **settings):
        super().__init__(folder, port)
        self.data_dir = self.folder / "data"
        self.config = self.folder / "habitus.toml"
        self.http_port = settings.get("http_port") or free_port()
        self.url = f"http://{LOOPBACK}:{self.http_port}"
        values = {"data_dir": "data", "port": self.port, "min_free_mb": 1, **settings}
        values["http_port"] = self.http_port
        self._dashboard = values.get("dashboard", True)
        self.config.write_text("".join(f"{key} = {_toml(item)}\n" for key, item in values.items()))
        self.command = [sys.executable, "-m", module, "serve", "--config", self.config]
        environment = {key: item for key, item in os.environ.items() if "HABITUS_" not in key}
        environment["HABITUS_MODELS_DIR"] = os.environ.get("HABITUS_MODELS_DIR", "")
        self.popen = {"cwd": ROOT, "env": environment}

    @property
    def token(self):
        return (self.data_dir / "dashboard-token").read_text().strip()

    def ready(self):
        ports = {self.port, self.http_port} if self._dashboard else {self.port}
        return ports <= self._listening()

    def studies(self):
        """The ledger's studies, the latest first."""
        from service.node.ledger import reports
        from service.node.ledger.schema import State
        from service.node.status import existing_ledger
        from service.settings import load_settings

        with existing_ledger(load_settings(self.config)) as (folder, ledger), ledger.read() as db:
            return reports.latest(db, folder, list(State))

    def wait(self, study_uid, *states):
        """The study, once it is in one of `states`, or else in any final state."""
        from service.node.ledger.schema import FINAL

        def arrived():
            matches = (study for study in self.studies() if study.study_uid == study_uid)
            return next((study for study in matches if study.state in (states or FINAL)), None)

        return wait_until(arrived, f"the study to be {states or 'finished'}")


def _toml(value):
    if isinstance(value, dict):
        pairs = (f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, default=str)
