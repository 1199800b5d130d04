"""The synthetic anatomy as a CT study, whose header gives the weight in pounds."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from service.demo.anatomy import HEIGHTS_MM, draw
from service.demo.drawing import PIXEL_MM, SHAPE

WEIGHT_LB = 176
_INTERCEPT = -1024


def synthetic_study() -> Iterator[Dataset]:
    """One series, under new UIDs."""
    now = datetime.now()
    common = {
        "SOPClassUID": uid.CTImageStorage,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "Modality": "CT",
        "PatientName": "SYNTHETIC^NOT A PATIENT",
        "PatientID": "HABITUS-DEMO",
        "PatientBirthDate": "",
        "PatientSex": "M",
        "PatientAge": "055Y",
        "PatientSize": 1.72,
        "PatientWeight": WEIGHT_LB,
        "PatientPosition": "HFS",
        "StudyInstanceUID": uid.generate_uid(None),
        "StudyDate": f"{now:%Y%m%d}",
        "StudyTime": f"{now:%H%M%S}",
        "StudyID": "1",
        "StudyDescription": "Synthetic demo study",
        "AccessionNumber": "DEMO",
        "ReferringPhysicianName": "",
        "SeriesInstanceUID": uid.generate_uid(None),
        "SeriesNumber": 1,
        "SeriesDescription": "SYNTHETIC abdomen",
        "BodyPartExamined": "ABDOMEN",
        "AcquisitionNumber": 1,
        "FrameOfReferenceUID": uid.generate_uid(None),
        "PositionReferenceIndicator": "",
        "Manufacturer": "Habitus",
        "StationName": "DEMO",
        "KVP": 120,
        "ContrastBolusAgent": "Synthetic",
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [PIXEL_MM, PIXEL_MM],
        "SliceThickness": float(HEIGHTS_MM[1] - HEIGHTS_MM[0]),
        "RescaleSlope": 1,
        "RescaleIntercept": _INTERCEPT,
    }
    for number, z_mm in enumerate(HEIGHTS_MM.tolist(), 1):
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        for keyword, value in common.items():
            setattr(image, keyword, value)
        image.InstanceNumber = number
        image.ImagePositionPatient = [-SHAPE[1] * PIXEL_MM / 2, -SHAPE[0] * PIXEL_MM / 2, z_mm]
        stored = np.rint(draw(z_mm) - _INTERCEPT).clip(0, 4095).astype(np.uint16)
        image.set_pixel_data(stored, "MONOCHROME2", 12)
        yield image
