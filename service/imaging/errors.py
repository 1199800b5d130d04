"""Why an image cannot be used."""

from service.errors import HabitusError


class ImagingError(HabitusError):
    """The message is the reason shown to users. It holds no patient data and no path."""
