"""Patient data goes to the configured destinations, and nowhere else."""

import json
import os
import subprocess
import sys

import psutil
import pytest
from pydicom import dcmread

from tests.node.images import ACCESSION, NAME, PATIENT_ID, make_uid
from tests.node.mocks import scripted_pacs
from tests.node.support import send
from tests.peers import (
    LOOPBACK,
    ROOT,
    NodeProcess,
    StoreScp,
    loopback_library,
    storescu,
)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_logs_hold_no_identifier_even_at_debug_level(tmp_path):
    with (
        scripted_pacs(0xA700, 0xB000) as pacs,
        NodeProcess(
            tmp_path,
            module="tests.node.serve_stand_in",
            send_to=[pacs.address],
            log_level="debug",
            log_format="json",
            workers=1,
            max_attempts=1,
            quiet_seconds=0,
            retry_seconds=0.05,
        ) as node,
    ):
        # pydicom quotes the bad value in a warning, and the analysis the name in an exception.
        send(node, "good", SpecificCharacterSet=PATIENT_ID)
        send(node, "bad", StudyDescription="raise")
        assert [node.wait(make_uid(study)).state for study in ("good", "bad")] == ["done", "failed"]
    events = {json.loads(line)["event"] for line in node.log.splitlines()}
    assert {"library_message", "analysis_failed", "object_postponed", "object_delivered"} <= events
    for identifier in (*NAME.split("^"), PATIENT_ID, ACCESSION, make_uid("good"), make_uid("bad")):
        assert identifier not in node.log


def test_a_thread_that_fails_is_logged_without_its_text():
    script = (
        "import threading; from service.logs import configure_logging; configure_logging();"
        f"threading.Thread(target=int, args=[{NAME!r}]).start()"
    )
    log = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert "ValueError" in log.stderr
    assert NAME not in log.stderr


def test_with_the_real_models_it_reaches_only_for_its_destination(data, tmp_path):
    """The preloaded library watches the workers and native code too, and lets nothing out."""
    files = sorted((data / "series" / "chest-ct-soft").iterdir())
    reached = tmp_path / "reached"
    with StoreScp(tmp_path / "pacs") as pacs:
        node = NodeProcess(tmp_path / "node", send_to=[pacs.address], workers=1, quiet_seconds=0)
        # A bare environment and home, so that no opt-out of this machine's does the node's work.
        node.popen["env"] = {
            "PATH": os.defpath,
            "HOME": str(tmp_path),
            "LD_PRELOAD": loopback_library(),
            "REACHED": str(reached),
        }
        with node:
            storescu(node.port, *files)
            assert node.wait(dcmread(files[0]).StudyInstanceUID).state == "done"
            loaded = psutil.Process(node.process.pid).memory_maps()
    assert not [part.path for part in loaded if "openvino" in part.path]
    assert pacs.files()
    assert set(reached.read_text().split()) - {LOOPBACK} == {f"{LOOPBACK}:{pacs.port}"}
