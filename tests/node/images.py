"""Tiny synthetic studies."""

import hashlib

from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

NAME = "Synthetic^Quilliam"
PATIENT_ID = "PID-774411"
ACCESSION = "ACC-990033"


def make_uid(*parts):
    digest = hashlib.sha256(repr(parts).encode()).digest()
    return f"2.25.{int.from_bytes(digest[:15])}"


def instance(sop_class, sop_instance, **values):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, sop_instance
    dataset.update(values)
    return dataset


def image(study, number=1, *, size=8, sop_class=uid.CTImageStorage, **values):
    """One slice of the study that `study`, any name, stands for."""
    dataset = instance(
        sop_class,
        make_uid(study, number),
        StudyInstanceUID=make_uid(study),
        SeriesInstanceUID=make_uid(study, "series"),
        InstanceNumber=number,
        Modality="CT",
        Manufacturer="Phantoms",
        PatientName=NAME,
        PatientID=PATIENT_ID,
        AccessionNumber=ACCESSION,
        PatientWeight=80,
        Rows=size,
        Columns=size,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=1,
        PixelData=hashlib.shake_128(repr((study, number)).encode()).digest(2 * size * size),
    )
    dataset.update(values)
    dataset["PixelData"].VR = "OW"
    return dataset


def save(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_study(folder, study, numbers=(1, 2, 3), **values):
    return [save(image(study, n, **values), folder / f"{study}-{n}.dcm") for n in numbers]
