import subprocess
import sys


def habitus(*arguments, status=0):
    """Run the command as a user would, and check its exit status."""
    done = subprocess.run(
        [sys.executable, "-m", "service.cli", *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done
