"""The commands that look after imported models."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from models.published.releases import ADDRESS, RELEASES
from service.cli.extras import needs_extra
from service.cli.node import Config
from service.errors import HabitusError

app = typer.Typer(help="Import and manage the papers' released models.", no_args_is_help=True)


class Kind(StrEnum):
    BODY_STATS = "body-stats"
    TISSUE = "tissue"
    VERTEBRAE = "vertebrae"


@contextmanager
def models_folder(config: Path | None) -> Iterator[Path]:
    """Also explains a missing extra."""
    from service.settings import load_settings

    with needs_extra("train"):
        yield load_settings(config).analysis.models_folder


@app.command("list")
def list_(config: Config = None) -> None:
    """Show the active models, and what an import would add."""
    from service.catalogue.listing import listing

    with models_folder(config) as root:
        print(*listing(root), sep="\n")


@app.command("import")
def import_(
    kind: Kind,
    path: Annotated[Path, typer.Argument(help="A checkpoint folder, or for tissue an ONNX file.")],
    mirror: Annotated[
        bool, typer.Option(help="nnU-Net tissue: average mirror images, at four times the work.")
    ] = True,
    tile_step: Annotated[
        float, typer.Option(min=0.1, max=1, help="nnU-Net tissue: 1 overlaps tiles least.")
    ] = 0.5,
    int8: Annotated[
        Path | None,
        typer.Option(
            "--int8",
            metavar="DIR",
            exists=True,
            help="Run in 8 bits, if that matches full precision on the DICOM studies in DIR.",
        ),
    ] = None,
    config: Config = None,
) -> None:
    """Convert a model once, and make it the active one."""
    from functools import partial

    from service.catalogue.listing import summary
    from service.catalogue.trials import trial_scans

    with models_folder(config) as root:
        from models.published.importer import import_model

        trials = partial(trial_scans, int8) if int8 else None
        model = import_model(
            kind, path, root, mirror=mirror, tile_step=tile_step, int8_trials=trials
        )
    print(*summary(model), sep="\n")


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(RELEASES)}.")],
    address: Annotated[
        str, typer.Option("--from", metavar="URL", help="Where the release's zip files are.")
    ] = ADDRESS,
    config: Config = None,
) -> None:
    """Download one of TotalSegmentator's vertebra models, and import it."""
    from models.published.store import staging
    from service.catalogue.download import discard, download, unpack
    from service.catalogue.listing import summary

    if name not in RELEASES:
        raise HabitusError(
            f"Only {', '.join(RELEASES)} can be fetched. "
            "Get other models from their authors, then use `habitus models import`"
        )
    with models_folder(config) as root, staging(root) as unpacked:
        from models.published.importer import import_model

        archive = root / f"{RELEASES[name]}.zip"
        download(f"{address.rstrip('/')}/{archive.name}", archive)
        unpack(archive, unpacked)
        model = import_model(Kind.VERTEBRAE, unpacked, root)
        discard(archive)
    print(*summary(model), sep="\n")


@app.command()
def remove(
    name: Annotated[str, typer.Argument(help="As `habitus models list` shows it.")],
    config: Config = None,
) -> None:
    """Delete an imported model or a calibration. The built-in model takes over."""
    from models.published import store
    from service.catalogue.listing import slot_named

    with models_folder(config) as root:
        slot = slot_named(root, name)
        store.remove(root, slot)
    print(f"Removed {slot}")
