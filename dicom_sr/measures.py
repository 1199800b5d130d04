"""The body composition measures, as the SR and the summary picture both list them."""

from dataclasses import dataclass

from pydicom.sr.coding import Code

from dicom_sr import codes
from dicom_sr.results import Tissue
from dicom_sr.tissues import TISSUE_LABELS

_INDEX_LABELS = {
    codes.DENSITY: "Muscle density",
    codes.VAT_SAT_RATIO: "Visceral/subcutaneous",
    codes.SMI: "Muscle index",
}


@dataclass(frozen=True)
class Measure:
    """A field of `SliceMeasures` or `RangeMeasures`. An index belongs to no one tissue."""

    field: str
    concept: Code
    unit: str
    tissue: Tissue | None = None

    @property
    def label(self) -> str:
        if self.tissue and self.concept not in _INDEX_LABELS:
            return TISSUE_LABELS[self.tissue]
        return _INDEX_LABELS[self.concept]


_DENSITY = Measure("muscle_density_hu", codes.DENSITY, "HU", Tissue.MUSCLE)
_RATIO = Measure("vat_sat_ratio", codes.VAT_SAT_RATIO, "ratio")

SLICE_MEASURES = (
    *(Measure(f"{tissue.name.lower()}_area_cm2", codes.AREA, "cm2", tissue) for tissue in Tissue),
    _DENSITY,
    _RATIO,
    Measure("smi_cm2_m2", codes.SMI, "cm2/m2"),
)
RANGE_MEASURES = (
    *(
        Measure(f"{tissue.name.lower()}_volume_cm3", codes.VOLUME, "cm3", tissue)
        for tissue in Tissue
    ),
    _DENSITY,
    _RATIO,
)
