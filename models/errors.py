"""The base of every error that Habitus explains to its user."""


class HabitusError(Exception):
    """A fault that the user can act on. The message names the cause and holds no patient data."""
