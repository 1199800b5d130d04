"""Kill a busy node again and again, and check that nothing is lost: python -m tests.fault_run

The senders are storescu and the PACS is Orthanc. A sender never repeats an image that was
acknowledged, so a lost one stays lost. Kills also reset memory, so a calm phase measures that.
"""

import argparse
import json
import random
import signal
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from pydicom import dcmread

from service.node.ledger.schema import FINAL
from tests.node.faults import ended
from tests.node.images import make_uid, write_study
from tests.peers import LOOPBACK, NodeProcess, Orthanc, storescu, wait_until

IMAGES = 20
MAX_GROWTH_MB = 10
UNDER_WAY = ("receiving", "analyzing", "delivering")


def send_until_acknowledged(port, files, stop):
    while files and not stop.wait(0.5):
        # Twenty senders that start storescu again and again would starve the restarting node.
        with socket.socket() as probe:
            if probe.connect_ex((LOOPBACK, port)):
                continue
        said = storescu(port, *files, options=["-v"], check=False).stdout
        files = files[said.count("Received Store Response (Success)") :]


def come_and_go(pacs, chance, stop):
    outages = 0
    while not stop.wait(chance.uniform(3, 15)):
        pacs.stop(chance.choice([signal.SIGTERM, signal.SIGKILL]))
        outages += 1
        stop.wait(chance.uniform(1, 8))
        pacs.start()
    return outages


def kill(node):
    children = psutil.Process(node.process.pid).children(recursive=True)
    assert node.stop(signal.SIGKILL) == -signal.SIGKILL, "the node had already ended"
    wait_until(lambda: all(map(ended, children)), "the workers to die with the node")


def await_a_new_result(node):
    def results():
        return sum(study.result_number or 0 for study in node.studies())

    def progressed():
        time.sleep(0.3)
        return results() > before or all(study.state in FINAL for study in node.studies())

    before = results()
    wait_until(progressed, "the analysis to resume", seconds=600)


def settle(node, count):
    def finished():
        time.sleep(1)
        studies = node.studies()
        return len(studies) >= count and all(study.state in FINAL for study in studies)

    wait_until(finished, "every study to finish", seconds=1800)


def storm(node, pacs, sources, options):
    chance, calm, stop = random.Random(options.seed), threading.Event(), threading.Event()
    waiting = list(sources.values())
    waves = [waiting[at : at + options.senders] for at in range(0, len(waiting), options.senders)]
    total, caught, sending = len(waves), Counter(), []
    with ThreadPoolExecutor(1) as weather, ThreadPoolExecutor(options.senders) as senders:
        outages = weather.submit(come_and_go, pacs, random.Random(options.seed + 1), calm)
        try:
            for number in range(1, options.kills + 1):
                while len(waves) > total * (1 - number / options.kills):
                    sending += [
                        senders.submit(send_until_acknowledged, node.port, files, stop)
                        for files in waves.pop()
                    ]
                # On a busy machine, a kill timed from the start would never get past the start.
                if chance.random() < 0.5:
                    await_a_new_result(node)
                time.sleep(chance.uniform(0, chance.choice([1, 8])))
                kill(node)
                caught.update({study.state.value for study in node.studies()} - {"done"})
                node.start(wait=chance.random() > 0.1)
            for sender in sending:
                sender.result()
        finally:
            calm.set()
            stop.set()
    print(f"{options.kills} kills and {outages.result()} PACS outages")
    print(f"Kills that caught a study in each state: {dict(caught)}")
    settle(node, len(sources))
    return caught


def calm_phase(node, scratch, sources, options):
    """The node's resident MB after each round of studies and bare connections."""
    sizes = []
    for round_ in range(options.rounds):
        names = [f"calm-{round_}-{n}" for n in range(max(options.studies // options.rounds, 1))]
        new = {make_uid(name): write_study(scratch, name, range(IMAGES)) for name in names}
        with ThreadPoolExecutor(options.senders) as senders:
            list(senders.map(lambda files: storescu(node.port, *files), new.values()))
        for _ in range(500):
            socket.create_connection((LOOPBACK, node.port)).close()
        sources |= new
        settle(node, len(sources))
        sizes.append(round(psutil.Process(node.process.pid).memory_info().rss / 2**20, 1))
    return sizes


def audit(node, pacs, sources):
    """Everything that went wrong, in words."""
    kept = {image.SOPInstanceUID: image for image in map(dcmread, node.data_dir.glob("spool/*/*"))}
    sent = [dcmread(path) for files in sources.values() for path in files]
    faults = [f"lost {i.filename}" for i in sent if kept.get(i.SOPInstanceUID) != i]
    stored = pacs.request("GET", "/instances?expand").json()
    archived = {instance["MainDicomTags"]["SOPInstanceUID"] for instance in stored}
    studies = node.studies()
    for study in studies:
        if study.state != "done":
            faults.append(f"study {study.id} is {study.state}: {study.reason}")
            continue
        [series] = json.loads((study.result_dir / "result.json").read_text())["series"]
        if series["notes"] != [f"{IMAGES} images"]:
            faults.append(f"study {study.id} ends with a result from {series['notes']}")
        faults += [
            f"{path} was not delivered"
            for path in study.result_dir.glob("*.dcm")
            if dcmread(path).SOPInstanceUID not in archived
        ]
    results = sum(study.result_number or 0 for study in studies)
    if len(archived) != 2 * results:
        faults.append(f"the PACS has {len(archived)} objects for {results} results")
    print(f"{len(studies)} studies, {len(sent)} images, {results} results, {len(archived)} objects")
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"senders": 20, "studies": 200, "kills": 50, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--rounds", type=int, default=5, help="of the calm phase; 0 leaves it out")
    parser.add_argument("--folder", type=Path, help="work here, and keep the files and logs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).absolute()
        sources = {
            make_uid(n): write_study(folder / "in", n, range(IMAGES), StudyDescription="slow")
            for n in range(options.studies)
        }
        with (
            Orthanc(folder / "pacs") as pacs,
            NodeProcess(
                folder / "node",
                module="tests.node.serve_stand_in",
                send_to=[pacs.address],
                dashboard=False,
                quiet_seconds=1,
                retry_seconds=0.5,
                max_retry_seconds=2,
            ) as node,
        ):
            caught = storm(node, pacs, sources, options)
            sizes = calm_phase(node, folder / "in", sources, options)
            faults = audit(node, pacs, sources)
    faults += [f"no kill caught a study {state}" for state in UNDER_WAY if not caught[state]]
    print(f"Resident MB after each calm round: {sizes}")
    if sizes and sizes[-1] - sizes[0] > MAX_GROWTH_MB:
        faults.append(f"memory grew by more than {MAX_GROWTH_MB} MB")
    print(*faults, "FAILED" if faults else "PASSED", sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
