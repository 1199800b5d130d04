"""Commands that analyze nothing."""

import sys

from tests.benchmark.inputs import SERIES, emptied, thin_slices
from tests.benchmark.timing import HABITUS, median, run, show
from tests.peers import NodeProcess
from tests.published import benchmark as published


def start(work):
    with NodeProcess(work / "idle") as node:
        pass
    peer, _ = median(5, sys.executable, "-c", "import highdicom")
    show("import highdicom", peer)
    for name, command in {
        "habitus --help": (HABITUS, "--help"),
        "habitus status": (HABITUS, "status", "--config", node.config),
        # A bare `import dicom_sr` loads nothing until a name is used.
        "from dicom_sr import *": (sys.executable, "-c", "from dicom_sr import *"),
    }.items():
        seconds, _ = median(5, *command)
        show(name, seconds, ratio=f"{seconds / peer:.2f} of highdicom's time")


def _tissue_checkpoint(folder):
    from tests.published import checkpoints

    checkpoints.nnunet_folder(folder, checkpoints.duke_plans(SERIES.parent))


def import_models(work):
    """Full-size networks with random weights."""
    thin_slices(work)
    if not (work / "nnunet").exists():
        published.apart(_tissue_checkpoint, work / "nnunet")
    for kind, folder in {"body-stats": "body-stats", "tissue": "nnunet"}.items():
        variables = {"HABITUS_MODELS_DIR": emptied(work / "imported")}
        figures = run(HABITUS, "models", "import", kind, work / folder, **variables)
        show(f"habitus models import {kind}", *figures)
