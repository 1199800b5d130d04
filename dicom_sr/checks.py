"""The one table of checks. The analysis, the SR and the dashboard read it; a new check is a row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

from pydicom.sr.coding import Code

from dicom_sr.codes import NO, YES, private


@dataclass(frozen=True)
class CheckKind:
    """A number in `unit`, or else a class. The SR codes a class in `values`; others go as text."""

    name: str
    label: str
    concept: Code
    unit: str | None = None
    values: Mapping[str, Code] = field(default_factory=dict)

    @property
    def numeric(self) -> bool:
        return self.unit is not None


_SEXES = {"M": Code("M", "DCM", "Male"), "F": Code("F", "DCM", "Female")}
_KERNELS = {"soft": private("KERNEL_SOFT", "Soft"), "sharp": private("KERNEL_SHARP", "Sharp")}
_SEQUENCES = {
    "T1": Code("110804", "DCM", "T1 Weighted MR Signal Intensity"),
    "T2": Code("110805", "DCM", "T2 Weighted MR Signal Intensity"),
    "T2*": Code("110806", "DCM", "T2* Weighted MR Signal Intensity"),
    "PD": Code("110803", "DCM", "Proton Density Weighted MR Signal Intensity"),
    "DWI": Code("113043", "DCM", "Diffusion weighted"),
    "FLAIR": private("MR_FLAIR", "Fluid-attenuated inversion recovery"),
    "STIR": private("MR_STIR", "Short tau inversion recovery"),
    "SWI": private("MR_SWI", "Susceptibility weighted"),
    "MRA": private("MR_MRA", "MR angiography"),
}

_KINDS = (
    CheckKind("weight", "Weight", Code("29463-7", "LN", "Patient Weight"), "kg"),
    CheckKind("height", "Height", Code("8302-2", "LN", "Patient Height"), "cm"),
    CheckKind("age", "Age", Code("121033", "DCM", "Subject Age"), "years"),
    CheckKind("sex", "Sex", Code("121032", "DCM", "Subject Sex"), values=_SEXES),
    CheckKind("kernel", "Kernel", private("KERNEL", "Reconstruction kernel"), values=_KERNELS),
    CheckKind(
        "contrast",
        "Contrast",
        private("CONTRAST", "Contrast agent present"),
        values={"present": YES, "absent": NO},
    ),
    CheckKind("manufacturer", "Manufacturer", Code("113878", "DCM", "Device Manufacturer")),
    CheckKind("kvp", "Tube voltage", Code("113733", "DCM", "KVP"), "kV"),
    CheckKind("tube_current", "Tube current", Code("113734", "DCM", "X-Ray Tube Current"), "mA"),
    CheckKind(
        "post_injection_time",
        "Time since injection",
        Code("122665", "DCM", "Time interval since injection of contrast media"),
        "s",
    ),
    CheckKind(
        "mr_sequence", "MR sequence", private("MR_SEQUENCE", "MR sequence"), values=_SEQUENCES
    ),
    CheckKind("coverage", "Coverage", private("COVERAGE", "Vertebrae in view")),
    CheckKind("noise", "Noise", private("NOISE", "Image noise"), "HU"),
    CheckKind("kernel_code", "Kernel code", private("KERNEL_CODE", "Kernel sharpness"), "score"),
)

CHECKS: Mapping[str, CheckKind] = MappingProxyType({kind.name: kind for kind in _KINDS})
