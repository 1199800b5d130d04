import os
import subprocess
import sys

from models.builtin.bundle import WEIGHTS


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


def test_the_weights_are_small_and_cannot_run_code():
    files = list(WEIGHTS.iterdir())
    assert {file.suffix for file in files} == {".onnx", ".json"}
    assert sum(file.stat().st_size for file in files) < 25e6
