"""What a manufacturer's name and a reconstruction kernel's name mean."""

import re
from enum import StrEnum
from typing import Literal

KernelClass = Literal["soft", "sharp"]


class Vendor(StrEnum):
    SIEMENS = "Siemens"
    GE = "GE"
    PHILIPS = "Philips"
    CANON = "Canon"
    UNITED_IMAGING = "United Imaging"


_MANUFACTURERS = {
    Vendor.SIEMENS: r"SIEMENS",
    Vendor.GE: r"^GE(\b|_|MS|HC)|^G\.E\.|GENERAL ELECTRIC",
    Vendor.PHILIPS: r"PHILIPS",
    Vendor.CANON: r"CANON|TOSHIBA",
    Vendor.UNITED_IMAGING: r"^UIH\b|UNITED.?IMAGING",
}

# Names that only one vendor uses.
_OWN_KERNELS = {
    Vendor.SIEMENS: r"([BHIJU]|[BH][RFV]|BL|QR)\d\d[A-Z]?\b.*",
    Vendor.GE: r"STANDARD|BONEPLUS",
    Vendor.PHILIPS: r"Y[A-D]",
    Vendor.CANON: r"FC\d\d(?!\d).*",
    Vendor.UNITED_IMAGING: r"B_(SOFT|V?SHARP)_.*",
}

# Soft names, then sharp ones. Medium and disputed kernels are in neither.
_CLASSES = {
    Vendor.SIEMENS: (
        r"((B[RFVL]?|I|QR)([1-3]\d|4[01])|HR?([1-3]\d|40))(?!\d).*",
        r"((B[RFVL]?|I|QR)[5-9]\d|HR?[6-9]\d|U([78]\d|90))(?!\d).*",
    ),
    Vendor.GE: (r"SOFT|STANDARD", r"LUNG|BONE|BONE ?PLUS|EDGE"),
    Vendor.PHILIPS: (r"A|B", r"L|Y[BCD]"),
    Vendor.CANON: (r"FC(0[1-57-9]|1[0-48])(?!\d).*", r"FC(3[01]|5[0-6]|8[1-6])(?!\d).*"),
    Vendor.UNITED_IMAGING: (r"B_SOFT_.*", r"B_V?SHARP_.*"),
}


def vendor_of(manufacturer: str | None, kernel: str | None) -> Vendor | None:
    """The vendor named, or, where none is, the only one that has a kernel of this name."""
    if manufacturer:
        name = manufacturer.upper()
        return next((v for v, names in _MANUFACTURERS.items() if re.search(names, name)), None)
    name = (kernel or "").upper()
    return next((v for v, names in _OWN_KERNELS.items() if re.fullmatch(names, name)), None)


def kernel_class(manufacturer: str | None, kernel: str | None) -> KernelClass | None:
    name = (kernel or "").upper()
    vendor = vendor_of(manufacturer, kernel)
    if vendor is None and manufacturer:
        return None
    # GE's names are plain words, which mean the same whoever uses them.
    soft, sharp = _CLASSES[vendor or Vendor.GE]
    if re.fullmatch(soft, name):
        return "soft"
    return "sharp" if re.fullmatch(sharp, name) else None
