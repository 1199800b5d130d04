"""The attributes that our SR, SEG and summary have in common."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

import highdicom as hd
from pydicom import Dataset, FileMetaDataset
from pydicom.charset import convert_encodings
from pydicom.dataelem import RawDataElement
from pydicom.uid import (
    PYDICOM_IMPLEMENTATION_UID,
    UID,
    Comprehensive3DSRStorage,
    ExplicitVRLittleEndian,
    SecondaryCaptureImageStorage,
    SegmentationStorage,
)
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from dicom_sr import codes
from dicom_sr.provenance import PRODUCT, Provenance, derive_uid, instance_uid
from dicom_sr.results import Model
from dicom_sr.sources import long_string, patient_and_study


@dataclass(frozen=True)
class ObjectKind:
    sop_class_uid: UID
    modality: str
    series_number: int
    description: str


SUMMARY = ObjectKind(SecondaryCaptureImageStorage, "OT", 9001, "Habitus summary")
SR = ObjectKind(Comprehensive3DSRStorage, "SR", 9002, "Habitus report")
SEG = ObjectKind(SegmentationStorage, "SEG", 9003, "Habitus muscle and fat")


def write_header(
    target: Dataset,
    kind: ObjectKind,
    source: Dataset,
    series_uid: UID,
    provenance: Provenance,
    models: Iterable[Model] = (),
) -> None:
    """Make `target`, whose content is complete, a file of its own series in the source's study."""
    target.update(patient_and_study(source))
    target.SOPClassUID = kind.sop_class_uid
    target.SOPInstanceUID = instance_uid(series_uid)
    target.InstanceNumber = 1
    target.Modality = kind.modality
    target.SeriesInstanceUID = series_uid
    target.SeriesNumber = kind.series_number
    target.SeriesDescription = kind.description
    now = datetime.now()
    target.SeriesDate = target.ContentDate = target.InstanceCreationDate = f"{now:%Y%m%d}"
    target.SeriesTime = target.ContentTime = target.InstanceCreationTime = f"{now:%H%M%S.%f}"

    target.Manufacturer = target.ManufacturerModelName = PRODUCT
    target.SoftwareVersions = long_string(provenance.software_version)
    target.DeviceSerialNumber = device_uid(Model(PRODUCT, provenance.software_version))
    if equipment := [_equipment(model) for model in dict.fromkeys(models)]:
        target.ContributingEquipmentSequence = equipment
    if kind is not SUMMARY:
        target.CodingSchemeIdentificationSequence = [_private_scheme()]
    target.SpecificCharacterSet = _character_set(target)
    # This lets pydicom save the packed sequences without parsing them.
    target.set_original_encoding(False, True, convert_encodings(target.SpecificCharacterSet))

    target.preamble = bytes(128)
    target.file_meta = FileMetaDataset()
    target.file_meta.FileMetaInformationGroupLength = 0  # pydicom fills it in on writing
    target.file_meta.FileMetaInformationVersion = b"\x00\x01"
    target.file_meta.MediaStorageSOPClassUID = target.SOPClassUID
    target.file_meta.MediaStorageSOPInstanceUID = target.SOPInstanceUID
    target.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    target.file_meta.ImplementationClassUID = PYDICOM_IMPLEMENTATION_UID


def device_uid(model: Model) -> UID:
    return derive_uid("device", model.name, model.version)


def _equipment(model: Model) -> Dataset:
    item = Dataset()
    item.PurposeOfReferenceCodeSequence = [hd.sr.CodedConcept.from_code(codes.PROCESSING_EQUIPMENT)]
    item.Manufacturer = PRODUCT
    item.ManufacturerModelName = long_string(model.name)
    item.SoftwareVersions = long_string(model.version)
    item.DeviceUID = device_uid(model)
    return item


def _private_scheme() -> Dataset:
    item = Dataset()
    item.CodingSchemeDesignator = codes.SCHEME
    item.CodingSchemeUID = derive_uid("coding scheme", codes.SCHEME)
    item.CodingSchemeName = "Habitus private codes"
    item.CodingSchemeResponsibleOrganization = PRODUCT
    return item


def _character_set(dataset: Dataset) -> str:
    """Latin-1 where it is enough, because some archives know no UTF-8."""
    return "ISO_IR 100" if max("".join(_texts(dataset))) <= "\xff" else "ISO_IR 192"


def _texts(dataset: Dataset) -> Iterator[str]:
    """Packed elements are ASCII, and stay unparsed."""
    for element in dataset.values():
        if isinstance(element, RawDataElement):
            continue
        if element.VR == "SQ":
            for item in element.value:
                yield from _texts(item)
        elif element.VR in CUSTOMIZABLE_CHARSET_VR:
            yield str(element.value)
