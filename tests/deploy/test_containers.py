"""The Dockerfile and the Compose file. No image is built: the programs run here, on loopback."""

import json
import re
import subprocess
import sys
from ipaddress import ip_address, ip_network

import yaml
from pydicom import dcmread

from service.settings import load_settings
from tests.node.images import make_uid, write_study
from tests.peers import LOOPBACK, ROOT, NodeProcess, Orthanc, storescu, wait_until

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
NODE, PACS = COMPOSE["services"]["habitus"], COMPOSE["services"]["orthanc"]
IMAGE_VARIABLES = dict(re.findall(r"(HABITUS_\w+)=(\S+)", DOCKERFILE))


def instructions(name):
    return re.findall(rf"(?m)^{name} (.*)", DOCKERFILE)


def mounted(service, target):
    """The file of ours that a container sees at this path."""
    [source] = [entry.split(":")[0] for entry in service["volumes"] if f":{target}:" in entry]
    return DEPLOY / source


def test_the_image_holds_every_package_and_does_not_run_as_root():
    copied = {
        part for line in instructions("COPY") if "--" not in line for part in line.split()[:-1]
    }
    packages = {path.parent.name for path in ROOT.glob("*/py.typed")}
    assert packages <= copied and all((ROOT / name).exists() for name in copied)
    assert copied == set(re.findall(r"!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text()))
    [user] = instructions("USER")
    assert all(int(number) > 0 for number in user.split(":"))
    [volume] = instructions("VOLUME")
    assert IMAGE_VARIABLES["HABITUS_DATA_DIR"].startswith(f"{volume}/")
    assert f"habitus:{volume}" in NODE["volumes"]


def test_the_compose_file_agrees_with_the_settings_that_it_mounts():
    settings = load_settings(mounted(NODE, IMAGE_VARIABLES["HABITUS_CONFIG"]))
    address = ip_address(PACS["networks"]["default"]["ipv4_address"])
    assert address in ip_network(COMPOSE["networks"]["default"]["ipam"]["config"][0]["subnet"])
    assert [sender.address for sender in settings.allow] == [ip_network(address)]
    [pacs] = settings.destinations.values()
    assert f"{LOOPBACK}:{pacs.port}:{pacs.port}" in COMPOSE["services"][pacs.host]["ports"]
    assert NODE["ports"] == [f"{LOOPBACK}:{settings.http_port}:{settings.http_port}"]
    assert all(port.startswith(f"{LOOPBACK}:") for port in PACS["ports"])
    assert int(NODE["stop_grace_period"].removesuffix("s")) > settings.drain_seconds
    orthanc = mounted(PACS, PACS["entrypoint"][1]).read_text()
    defaults = dict(re.findall(r"\$\{(\w+):-(.*?)\}", orthanc))
    assert COMPOSE["services"][defaults["HABITUS_ADDRESS"]] is NODE
    assert int(defaults["HABITUS_DICOM_PORT"]) == settings.port
    assert int(defaults["ORTHANC_DICOM_PORT"]) == pacs.port
    assert f"orthanc:{defaults['ORTHANC_STORAGE']}" in PACS["volumes"]
    assert mounted(PACS, PACS["entrypoint"][1].replace("orthanc.json", "forward.lua")).exists()


def test_orthanc_forwards_a_study_and_gets_its_results(tmp_path):
    """Both run on the very files that Compose mounts. Variables move addresses and folders."""
    node = NodeProcess(tmp_path / "node", module="tests.node.serve_stand_in", workers=1)
    pacs = Orthanc(tmp_path / "pacs")
    node.command[-2:] = []
    node.popen["env"] |= {
        "HABITUS_CONFIG": str(mounted(NODE, IMAGE_VARIABLES["HABITUS_CONFIG"])),
        "HABITUS_DATA_DIR": str(node.data_dir),
        "HABITUS_HOST": LOOPBACK,
        "HABITUS_PORT": str(node.port),
        "HABITUS_HTTP_HOST": LOOPBACK,
        "HABITUS_HTTP_PORT": str(node.http_port),
        "HABITUS_ALLOW": json.dumps([{"ae_title": "ORTHANC", "address": LOOPBACK}]),
        "HABITUS_DESTINATIONS__ORTHANC__HOST": LOOPBACK,
        "HABITUS_DESTINATIONS__ORTHANC__PORT": str(pacs.port),
        "HABITUS_QUIET_SECONDS": "0",
        "HABITUS_WORKERS": "1",
    }
    pacs.command[1] = mounted(PACS, PACS["entrypoint"][1])
    pacs.http.auth = ("admin", "made-up")
    pacs.popen["env"] |= {
        "ORTHANC_PASSWORD": "made-up",
        "ORTHANC_STORAGE": str(tmp_path / "storage"),
        "ORTHANC_DICOM_PORT": str(pacs.port),
        "ORTHANC_HTTP_PORT": pacs.url.rpartition(":")[2],
        "ORTHANC_STABLE_SECONDS": "1",
        "HABITUS_ADDRESS": LOOPBACK,
        "HABITUS_DICOM_PORT": str(node.port),
    }
    _, *check = json.loads(instructions("HEALTHCHECK")[0].partition("CMD")[2])

    def is_healthy():
        command = [sys.executable, *check]
        return subprocess.run(command, env=node.popen["env"], capture_output=True).returncode == 0

    with node, pacs:
        assert is_healthy()
        assert pacs.http.get(pacs.url, auth=("admin", "")).status_code == 401
        storescu(pacs.port, *write_study(tmp_path, "a", [1], PatientWeight=231))
        assert node.wait(make_uid("a")).flagged
        [report] = pacs.find(Modality="SR")
        assert dcmread(pacs.download(report, tmp_path / "sr")).StudyInstanceUID == make_uid("a")
        assert len(pacs.find(Modality="SEG")) == 1

        storescu(pacs.port, *write_study(tmp_path, "a", [1], PatientWeight=105))
        wait_until(lambda: len(pacs.find(Modality="SR")) == 2, "the corrected study's result")
        assert not node.wait(make_uid("a")).flagged
    assert "ignored=" not in node.log
    assert not is_healthy()
