"""Changes to the file system that survive a power cut."""

import os
from pathlib import Path


def sync(path: Path) -> None:
    """Put a file's content, or a folder's list of names, on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: Path, mode: int = 0o700) -> None:
    """Make a folder and any missing parents. Those that exist keep their permissions."""
    if not path.is_dir():
        make_folder(path.parent, mode)
        path.mkdir(mode, exist_ok=True)
        # Under a set-group-ID parent, the folder keeps handing its group down.
        path.chmod(mode | path.stat().st_mode & 0o2000)
        sync(path.parent)


def move(source: Path, target: Path) -> None:
    """Rename something whose content is already on disk."""
    source.replace(target)
    sync(target.parent)


def write(target: Path, content: bytes, mode: int = 0o600) -> None:
    """Write a file that readers see whole or not at all."""
    partial = target.with_name(f".{target.name}.partial")
    partial.touch(mode)
    partial.chmod(mode)
    partial.write_bytes(content)
    sync(partial)
    move(partial, target)
