"""A clear message where a command needs packages that a plain install leaves out."""

from collections.abc import Iterator
from contextlib import contextmanager

from service.errors import HabitusError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the imports of such a command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise HabitusError(
            f"This command needs {error.name}, from the `{extra}` extra. "
            f'In the clone, run: pip install ".[{extra}]"'
        ) from None
