"""Habitus beside its peers, in one run on a quiet machine.

    HABITUS_TEST_DATA=... python -m tests.benchmark WORK_DIR [PART...]

Times are medians of wall time. Memory is the peak of a command's processes together.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tests.benchmark import analysis, audits, commands, objects


def receive(_):
    subprocess.run([sys.executable, "-m", "tests.bench_receive"], check=True)


PARTS = {
    "start": commands.start,
    "peer": analysis.beside_totalsegmentator,
    "inputs": analysis.other_inputs,
    "objects": objects.write_and_read,
    "delivery": objects.deliver,
    "import": commands.import_models,
    "receive": receive,
    "audit": audits.scaling,
    "report": audits.report,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", type=Path, help="keeps the generated inputs for the next run")
    parser.add_argument("parts", nargs="*", help=f"by default all: {', '.join(PARTS)}")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    os.environ["HABITUS_MODELS_DIR"] = str(work / "no-models")
    # An installed program starts from compiled modules, and so does its peer.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for name in options.parts or PARTS:
        print(f"[{name}] load average {os.getloadavg()[0]:.1f}", flush=True)
        PARTS[name](work)


if __name__ == "__main__":
    main()
