"""The coded concepts of the SR and the SEG. Those of single checks are in `checks`.

A private code stands only where no standard one fits. Readers key on it, so it never changes.
"""

from collections.abc import Mapping

from pydicom.sr.codedict import codes as standard
from pydicom.sr.coding import Code

from dicom_sr.results import MuscularFat, Status, Tissue, Verdict

SCHEME = "99HABITUS"


def private(value: str, meaning: str) -> Code:
    return Code(value, SCHEME, meaning)


# The document
TITLE = private("REPORT", "Header check and body composition report")
STANDARD_TITLE = Code("126000", "DCM", "Imaging Measurement Report")
LANGUAGE = Code("121049", "DCM", "Language of Content Item and Descendants")
ENGLISH = Code("en", "RFC5646", "English")
OBSERVER_TYPE = Code("121005", "DCM", "Observer Type")
DEVICE = Code("121007", "DCM", "Device")
OBSERVER_UID = Code("121012", "DCM", "Device Observer UID")
OBSERVER_NAME = Code("121013", "DCM", "Device Observer Name")
PROCEDURE = Code("121058", "DCM", "Procedure reported")
PROCEDURES: Mapping[str, Code] = {
    "CT": Code("25045-6", "LN", "CT unspecified body region"),
    "MR": Code("25056-3", "LN", "MRI unspecified body region"),
}
OTHER_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
INTENDED_USE = private("INTENDED_USE", "Intended use")
FLAGGED = private("FLAGGED", "Header values to review")
FLAG = private("FLAG", "To review")
IN_WORDS = private("IN_WORDS", "Body composition in words")
SCHEMA = private("SCHEMA", "Result schema")
YES = Code("373066001", "SCT", "Yes")
NO = Code("373067005", "SCT", "No")

# Any group
GROUP = Code("125007", "DCM", "Measurement Group")
TRACKING_ID = Code("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Code("112040", "DCM", "Tracking Unique Identifier")
FINDING = Code("121071", "DCM", "Finding")
SITE = Code("363698007", "SCT", "Finding Site")
METHOD = Code("370129005", "SCT", "Measurement Method")
SERIES_UID = Code("112002", "DCM", "Series Instance UID")
ALGORITHM_NAME = Code("111001", "DCM", "Algorithm Name")
ALGORITHM_VERSION = Code("111003", "DCM", "Algorithm Version")
REASON = private("REASON", "Reason")
NOTE = private("NOTE", "Note")

# A series
SERIES = private("SERIES", "Series analysis")
MODALITY = Code("121139", "DCM", "Modality")
SERIES_NUMBER = Code("113607", "DCM", "Series Number")
DESCRIPTION = private("DESCRIPTION", "Series description")
STATUS = private("STATUS", "Status")
STATUSES: Mapping[Status, Code] = {
    Status.ANALYZED: private("ANALYZED", "Analyzed"),
    Status.SKIPPED: private("SKIPPED", "Skipped"),
    Status.FAILED: private("FAILED", "Failed"),
}

# A check
HEADER = private("HEADER", "Header value")
ESTIMATE = private("ESTIMATE", "Estimate from the images")
LOW = private("LOW", "Lowest plausible value")
HIGH = private("HIGH", "Highest plausible value")
CONFIDENCE = private("CONFIDENCE", "Probability of the estimate")
UNIT = private("UNIT", "Unit")
NONE = Code("260413007", "SCT", "None")
VERDICT = private("VERDICT", "Verdict")
VERDICTS: Mapping[Verdict, Code] = {
    Verdict.PLAUSIBLE: private("PLAUSIBLE", "Plausible"),
    Verdict.IMPLAUSIBLE: private("IMPLAUSIBLE", "Implausible"),
    Verdict.MISSING: private("MISSING", "Missing from the header"),
    Verdict.NOT_ASSESSED: private("NOT_ASSESSED", "Not assessed"),
}

# Body size
BODY_SIZE = private("BODY_SIZE", "Body size")
BMI = Code("60621009", "SCT", "Body Mass Index")
BSA = Code("8277-6", "LN", "Body Surface Area")
MOSTELLER = Code("122244", "DCM", "BSA = (HT*WT/36)^0.5")
WEIGHT_SOURCE = private("WEIGHT_SOURCE", "Source of the weight")
HEIGHT_SOURCE = private("HEIGHT_SOURCE", "Source of the height")

# Body composition
COMPOSITION = private("COMPOSITION", "Body composition")
INDICES = private("INDICES", "Body composition indices")
LEVELS = private("LEVELS", "Vertebral levels")
LEVEL_Z = private("LEVEL_Z", "Position of the vertebra (z)")
LEVEL_NAME = private("LEVEL_NAME", "Level name")
SLICE_Z = private("SLICE_Z", "Position of the slice (z)")
T12_Z = private("T12_Z", "Position of the T12 slice (z)")
L4_Z = private("L4_Z", "Position of the L4 slice (z)")
T12_L4 = private("T12_L4", "T12 to L4")
AREA = Code("42798000", "SCT", "Area")
VOLUME = Code("118565006", "SCT", "Volume")
DENSITY = Code("112181", "DCM", "Mean Attenuation Coefficient")
VAT_SAT_RATIO = private("VAT_SAT_RATIO", "Visceral to subcutaneous fat ratio")
SMI = private("SMI", "Skeletal muscle index")
SMI_HEIGHT = private("SMI_HEIGHT", "Height used for the muscle index")
WITHHELD = private("WITHHELD", "Not reported")
HAS_NOTES = private("HAS_NOTES", "Notes apply (see the indices of this site)")
MUSCULAR_FAT_RULE = private("MFAT_RULE", "Muscular fat is counted")
MUSCULAR_FAT_RULES: Mapping[MuscularFat, Code] = {
    MuscularFat.APART: private("MFAT_APART", "On its own only"),
    MuscularFat.MUSCLE: private("MFAT_IN_MUSCLE", "Also as skeletal muscle"),
    MuscularFat.SAT: private("MFAT_IN_SAT", "Also as subcutaneous fat"),
    MuscularFat.VAT: private("MFAT_IN_VAT", "Also as visceral fat"),
}
TISSUE = Code("85756007", "SCT", "Tissue")
TISSUES: Mapping[Tissue, Code] = {
    Tissue.MUSCLE: Code("127954009", "SCT", "Skeletal muscle"),
    Tissue.SAT: Code("67769002", "SCT", "Subcutaneous fatty tissue"),
    Tissue.VAT: private("VAT", "Visceral fat"),
    Tissue.MUSCULAR_FAT: private("MUSCULAR_FAT", "Muscular fat"),
}
VERTEBRAE: Mapping[str, Code] = {
    f"{region}{number}": getattr(standard.SCT, f"{region}{number}Vertebra")
    for region, count in (("C", 7), ("T", 12), ("L", 5))
    for number in range(1, count + 1)
}
SEGMENT = Code("121191", "DCM", "Referenced Segment")
SEGMENT_FRAME = Code("121214", "DCM", "Referenced Segmentation Frame")
SEGMENT_SOURCE_SERIES = Code("121232", "DCM", "Source series for segmentation")
SEGMENT_SOURCE_IMAGE = Code("121233", "DCM", "Source image for segmentation")
SOURCE_IMAGE = Code("121112", "DCM", "Source of Measurement")

# Equipment
PROCESSED_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
SEGMENTATION = Code("113076", "DCM", "Segmentation")
PROCESSING_EQUIPMENT = Code("109102", "DCM", "Processing Equipment")
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")

# Units, by the names that results use
NO_UNITS = Code("1", "UCUM", "no units")
UNITS: Mapping[str, Code] = {
    **{
        unit: Code(unit, "UCUM", unit)
        for unit in ("kg", "m", "cm", "mm", "m2", "cm2", "cm3", "kg/m2", "cm2/m2", "kV", "mA", "s")
    },
    "years": Code("a", "UCUM", "year"),
    "HU": Code("[hnsf'U]", "UCUM", "Hounsfield unit"),
    "score": Code("{score}", "UCUM", "score"),
    "ratio": Code("{ratio}", "UCUM", "ratio"),
}
