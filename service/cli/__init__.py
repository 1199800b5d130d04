"""The `habitus` command. Commands import what they need when they run, so `--help` is quick."""

import gc
import sys

import typer

from service.cli import analyze, audit, calibrate, demo, evaluate, models, node, read, train
from service.errors import HabitusError

app = typer.Typer(
    help="Check CT headers against the pixels and measure body composition. Not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback that shows local variables would show patient data.
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    node.serve,
    analyze.analyze,
    audit.audit,
    read.read,
    calibrate.calibrate,
    node.status,
    node.retry,
    node.discard,
    node.echo,
):
    app.command()(command)
app.add_typer(models.app, name="models")
app.add_typer(train.app, name="train")
app.add_typer(evaluate.app, name="evaluate")


def main() -> None:
    try:
        app(prog_name="habitus")
    except HabitusError as error:
        print(f"habitus: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        # Spares the exit a last search for garbage among everything that was imported.
        gc.freeze()
