"""Receive speed beside Orthanc, both writing durably: python -m tests.bench_receive"""

import argparse
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.node.images import write_study
from tests.peers import NodeProcess, Orthanc, storescu, wait_until

RECEIVERS = {
    "Orthanc": lambda folder: Orthanc(folder, SyncStorageArea=True, DicomThreadsCount=8),
    "Habitus": lambda folder: NodeProcess(
        folder, module="tests.node.serve_stand_in", workers=1, quiet_seconds=3600
    ),
}


def wait_until_idle(process):
    """A receiver opens its port before it has finished starting, and that is not receiving."""

    def is_idle():
        family = [process, *process.children(recursive=True)]
        before = sum(sum(one.cpu_times()[:2]) for one in family)
        time.sleep(1)
        return sum(sum(one.cpu_times()[:2]) for one in family) - before < 0.05

    wait_until(is_idle, "the receiver to be idle")


def measure(server, shares):
    """Images a second, and the receiver's milliseconds of CPU for each."""
    count = sum(map(len, shares))
    with server, ThreadPoolExecutor(len(shares)) as senders:
        os.sync()
        receiver = psutil.Process(server.process.pid)
        wait_until_idle(receiver)
        cpu_before, before = sum(receiver.cpu_times()[:2]), time.perf_counter()
        list(senders.map(lambda share: storescu(server.port, *share), shares))
        seconds = time.perf_counter() - before
        cpu_seconds = sum(receiver.cpu_times()[:2]) - cpu_before
    return count / seconds, 1000 * cpu_seconds / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=Path, help="a folder of real images, instead of made ones")
    parser.add_argument("--images", type=int, default=800)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.series:
            files = sorted(options.series.iterdir())[: options.images]
        else:
            files = write_study(Path(scratch), "bench", range(options.images), size=512)
        print(f"{len(files)} images, median of {options.rounds} rounds")
        for senders in (1, 8):
            shares = [files[index::senders] for index in range(senders)]
            runs = {name: [] for name in RECEIVERS}
            for _ in range(options.rounds):
                for name, receiver in RECEIVERS.items():
                    with tempfile.TemporaryDirectory(dir=scratch) as folder:
                        runs[name].append(measure(receiver(folder), shares))
            rates = {}
            for name, measured in runs.items():
                rates[name], cpu_ms = map(statistics.median, zip(*measured, strict=True))
                print(
                    f"{senders} sending  {name}  {rates[name]:5.0f} images/s  {cpu_ms:.1f} ms CPU"
                )
            print(f"{senders} sending  ratio    {rates['Habitus'] / rates['Orthanc']:5.2f}")


if __name__ == "__main__":
    main()
