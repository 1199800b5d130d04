import ctypes
import os
import subprocess
import sys

import numpy as np

from models import heartbeat
from models.builtin.bundle import WEIGHTS
from models.runtime import Network
from models.threads import side_by_side


def test_the_models_load_neither_torch_nor_usage_reporting(tmp_path):
    script = (
        "import sys; from models.builtin.bundle import BuiltinModels; BuiltinModels();"
        "print(*(name for name, module in sys.modules.items() if module))"
    )
    # With no CI variable and a new home, nothing else turns the reporting off.
    environment = {"PATH": os.defpath, "HOME": str(tmp_path)}
    loaded = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "openvino" in loaded.split()
    assert "telemetry" not in loaded
    assert "torch" not in loaded.split()
    assert not list(tmp_path.iterdir())


def test_passes_side_by_side_give_the_same_scores_and_a_heartbeat(monkeypatch):
    sizes = [(1, 1, 32 * (1 + number % 3), 64) for number in range(12)]
    images = [np.random.default_rng(at).normal(0, 200, size) for at, size in enumerate(sizes)]
    scores = []
    for threads in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        heartbeat.count_in(beats := ctypes.c_uint64())
        network = Network(WEIGHTS / "tissue.onnx", side_by_side=True)
        scores.append([one.tobytes() for one in side_by_side(network, images)])
        assert beats.value
    assert scores[0] == scores[1]


def test_threads_that_make_their_first_call_together_do_not_deadlock():
    script = """
import sys, threading, numpy
from models.builtin.bundle import WEIGHTS
from models.runtime import Network
from models.threads import side_by_side
network, together = Network(WEIGHTS / "tissue.onnx", side_by_side=True), threading.Barrier(8)
sys.setswitchinterval(1e-6)
def call(image):
    together.wait()
    network(image)
list(side_by_side(call, numpy.zeros((8, 1, 1, 32, 32))))
"""
    environment = os.environ | {"OMP_NUM_THREADS": "8"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=120)


def test_the_weights_are_small_and_cannot_run_code():
    files = list(WEIGHTS.iterdir())
    assert {file.suffix for file in files} == {".onnx", ".json"}
    assert sum(file.stat().st_size for file in files) < 25e6
