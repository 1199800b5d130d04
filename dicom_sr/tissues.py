"""How each tissue is named and coloured, in the SEG and in pictures."""

from collections.abc import Mapping

from dicom_sr.results import Tissue

TISSUE_LABELS: Mapping[Tissue, str] = {
    Tissue.MUSCLE: "Skeletal muscle",
    Tissue.SAT: "Subcutaneous fat",
    Tissue.VAT: "Visceral fat",
    Tissue.MUSCULAR_FAT: "Muscular fat",
}

# Vermilion, sky blue, yellow and violet: no pair differs by red against green alone.
TISSUE_RGB: Mapping[Tissue, tuple[int, int, int]] = {
    Tissue.MUSCLE: (213, 94, 0),
    Tissue.SAT: (86, 180, 233),
    Tissue.VAT: (240, 228, 66),
    Tissue.MUSCULAR_FAT: (120, 70, 255),
}
