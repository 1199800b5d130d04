"""The summary picture as a Secondary Capture image."""

from PIL import Image
from pydicom import Dataset
from pydicom.config import disable_value_validation

from dicom_sr.header import SUMMARY, write_header
from dicom_sr.provenance import Provenance
from dicom_sr.sources import text
from dicom_sr.wording import DISCLAIMER


@disable_value_validation()  # pydicom's warnings quote the source's malformed values
def build_summary(picture: Image.Image, source: Dataset, provenance: Provenance) -> Dataset:
    """Wrap a `summary_picture`. `source` is any header of the series that it shows."""
    image = Dataset()
    image.ImageType = ["DERIVED", "SECONDARY"]
    image.ConversionType = "WSD"
    image.PatientOrientation = image.Laterality = ""
    image.BurnedInAnnotation = "NO"  # the attribute is about text that identifies the patient
    image.ImageComments = DISCLAIMER
    image.Columns, image.Rows = picture.size
    image.PhotometricInterpretation = "RGB"
    image.SamplesPerPixel = 3
    image.BitsAllocated = image.BitsStored = 8
    image.HighBit = 7
    image.PlanarConfiguration = image.PixelRepresentation = 0
    image.add_new("PixelData", "OB", picture.convert("RGB").tobytes())
    series_uid = provenance.uid("summary", text(source, "SeriesInstanceUID"))
    write_header(image, SUMMARY, source, series_uid, provenance)
    return image
