"""Ways for a worker to go wrong. Importing this is quick."""

import ctypes
import os
import signal
import time
from pathlib import Path

import psutil

from models import heartbeat


def crash(_=None):
    os.kill(os.getpid(), signal.SIGKILL)


def hang(_=None, announce=False):
    """Sleep in native code that keeps the interpreter's lock."""
    if announce:
        print(os.getpid(), flush=True)
    while True:
        ctypes.PyDLL(None).sleep(3600)


def plod(seconds):
    """Work as a slow network does, one pass after another."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        heartbeat.beat()
        time.sleep(0.02)


def hog():
    ballast = b"x" * (300 * 2**20)
    time.sleep(3600)
    return ballast


def leak_name(image):
    raise ValueError(f"cannot handle {image.PatientName} {image.PatientID}")


def fail_to_load(gate):
    wait_at_gate(gate)
    raise OSError(2, "No such file or directory")


def wait_at_gate(gate):
    """Say that the work has begun, and go on once the test has made the gate's file."""
    gate.with_suffix(".reached").touch()
    while not gate.exists():
        time.sleep(0.02)


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


BY_DESCRIPTION = {
    "crash": crash,
    "hang": hang,
    "raise": leak_name,
    "gate": lambda image: wait_at_gate(Path(image.ImageComments)),
    "slow": lambda _: time.sleep(0.3),
}
