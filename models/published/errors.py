"""The error of a model that cannot be imported, stored or loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from models.errors import HabitusError


class ModelError(HabitusError):
    """The message names the file and what is wrong with it."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame `path` for being unreadable, or for not holding what is expected."""
    try:
        yield
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        faults = (": ".join([*map(str, one["loc"]), one["msg"]]) for one in error.errors())
        raise ModelError(f"{path}: {'; '.join(faults)}") from None
    except KeyError as error:
        raise ModelError(f"{path} has no entry {error}") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is malformed: {error}") from None
