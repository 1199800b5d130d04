"""The base error, which is defined in `models` so that its errors can derive from it too."""

from models.errors import HabitusError

__all__ = ["HabitusError"]
