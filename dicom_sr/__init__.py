"""Habitus's results, and their encoding as JSON, DICOM SR, DICOM SEG and a summary image.

The names in `public` load on first use, so that `dicom_sr.results` alone costs no pydicom.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dicom_sr.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # `from dicom_sr import codes` asks here before it looks for the module.
        if find_spec(f"{__name__}.{name}") is None:
            public = import_module(f"{__name__}.public")
            if name in (*public.__all__, "__all__"):
                return getattr(public, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__getattr__("__all__")]
