"""The progress bar, with the time left."""

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)


def progress_bar(shown: bool = True) -> Progress:
    """On standard error, if that is a terminal."""
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("elapsed,"),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        disable=not (shown and console.is_terminal),
        transient=True,
        refresh_per_second=2,
        # One study can take longer than the default period. Rich keeps 1,000 samples at most.
        speed_estimate_period=7 * 86400,
    )
