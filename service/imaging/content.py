"""Whether a frame is a cross-section at all and, for CT, whether its header promises HU."""

import re

from pydicom import Dataset, uid

from service.imaging import tags
from service.imaging.errors import ImagingError
from service.imaging.frames import image_type

_MODALITIES: dict[str, str] = {
    uid.CTImageStorage: "CT",
    uid.EnhancedCTImageStorage: "CT",
    uid.LegacyConvertedEnhancedCTImageStorage: "CT",
    uid.MRImageStorage: "MR",
    uid.EnhancedMRImageStorage: "MR",
    uid.LegacyConvertedEnhancedMRImageStorage: "MR",
}

_LOCALIZER = re.compile(r"\b(LOCALIZER|SCOUT|TOPOGRAM|SURVIEW)\b")
_SCREEN = re.compile(r"\b(SCREEN SAVE|DOSE_INFO|CT_SOM\d PROT)\b")
_PROJECTION = re.compile(r"\b(MIP|MINIP|MAX_IP|MIN_IP|MAXIMUM|MINIMUM|VRT|PROJECTION IMAGE)\b")
_MAP = re.compile(
    r"\b(MAT_[A-Z_]+|EFF_ATOMIC_NUM|ELECTRON_DENSITY|IODINE|VNC|VUE|Z_?EFF|GSI MD|RCB[FV]|MTT"
    r"|TTP|SUBTRACTION)\b"
)
# US means unspecified, and is written on plain HU images. "Houndsfield Unit" occurs too.
_HU = re.compile(r"HU|US|HOUND?SFIELD.*")
_LARGEST_RESCALE = 1e6


def modality_of(dataset: Dataset) -> str:
    """CT or MR. Raises `ImagingError` for any other object."""
    sop_class = uid.UID(tags.text(dataset, "SOPClassUID") or "")
    modality = _MODALITIES.get(sop_class)
    if modality is None:
        kind = sop_class.name.removesuffix(" Storage") if sop_class.keyword else "unknown class"
        raise ImagingError(f"Not a CT or MR image ({kind})")
    if (tags.text(dataset, "Modality") or modality).upper() != modality:
        raise ImagingError(f"Stored as {modality}, but the header names another modality")
    return modality


def check_content(attributes: Dataset, modality: str) -> None:
    """Raise `ImagingError` for a frame that no model should see."""
    kind = "\\".join(image_type(attributes))
    if _LOCALIZER.search(kind):
        raise ImagingError("A localizer")
    if _SCREEN.search(kind):
        raise ImagingError("A dose page or screen capture")
    if _PROJECTION.search(kind):
        raise ImagingError("A projection, not a cross-section")
    if "MOSAIC" in kind:
        raise ImagingError("A mosaic, which tiles many slices in one image")
    if modality != "CT":
        return
    unit = (tags.text(attributes, "RescaleType") or "HU").upper()
    if _MAP.search(kind) or not _HU.fullmatch(unit):
        raise ImagingError("A spectral or functional map, whose values are not HU")
    slope = tags.number(attributes, "RescaleSlope")
    intercept = tags.number(attributes, "RescaleIntercept")
    if not slope or intercept is None or max(abs(slope), abs(intercept)) > _LARGEST_RESCALE:
        raise ImagingError("The header gives no rescale to HU")
