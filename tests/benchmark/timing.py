"""Timing a command or a call, and printing the figure."""

import os
import statistics
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

HABITUS = Path(sys.executable).with_name("habitus")


def run(*command, watch_seconds=0.25, **variables):
    """Seconds, and megabytes with shared pages counted once."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    peaks, ended = [0], threading.Event()

    def watch():
        while not ended.wait(watch_seconds):
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                family = [parent, *parent.children(recursive=True)]
                peaks.append(sum(one.memory_full_info().pss for one in family))

    began = time.perf_counter()
    process = subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL, env=environment)
    threading.Thread(target=watch, daemon=True).start()
    status = process.wait()
    seconds = time.perf_counter() - began
    ended.set()
    assert status == 0, command
    return seconds, max(peaks) / 2**20


def median(rounds, *command):
    seconds, megabytes = zip(*(run(*command) for _ in range(rounds)), strict=True)
    return statistics.median(seconds), max(megabytes)


def median_call(function, *arguments, rounds=3):
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def show(name, seconds, megabytes=None, ratio=""):
    memory = f"{megabytes:.0f} MB" if megabytes else ""
    print(f"{name:<62}{seconds:8.3f} s {memory:>8}  {ratio}", flush=True)
