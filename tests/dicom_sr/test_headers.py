"""What all three objects take from the source, and how they identify themselves."""

import copy
import logging
from dataclasses import replace
from io import BytesIO

import pydicom
import pytest
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import CTImageStorage

from dicom_sr import Provenance, SourceFrame, is_own
from tests.dicom_sr.samples import (
    PROVENANCE,
    build_all,
    classic_frames,
    enhanced_frames,
    item,
    save,
    through_file,
)
from tests.validators import assert_valid

TYPE_2 = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
)
JAPANESE = b"Yamada^Tarou=\x1b$B;3ED\x1b(B^\x1b$BB@O:\x1b(B"
KOREAN = b"Hong^Gildong=\x1b$)C\xfb\xf3^\x1b$)C\xd1\xce\xd4\xd7"


def frames_as_received(**raw):
    """Frames whose attributes hold these bytes, not yet decoded. None removes the attribute."""
    frames = []
    for frame in classic_frames()[:2]:
        buffer = BytesIO()
        frame.dataset.save_as(buffer, implicit_vr=True)
        elements = dict(pydicom.dcmread(BytesIO(buffer.getvalue()), force=True).items())
        for keyword, value in raw.items():
            tag = Tag(keyword)
            elements.pop(tag, None)
            if value is not None:
                elements[tag] = RawDataElement(tag, None, len(value), value, 0, True, True)
        frames.append(SourceFrame(pydicom.Dataset(elements)))
    return frames


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (dict.fromkeys(TYPE_2), dict.fromkeys(TYPE_2, "")),
        (
            {
                "PatientSex": b"U ",
                "PatientBirthDate": b"00000000",
                "PatientWeight": b"81,5",
                "StudyDate": b"20230230",
                "StudyTime": b"256100",
                "SliceThickness": b"2,5 ",
            },
            {"PatientSex": "", "PatientBirthDate": "", "StudyDate": "", "StudyTime": ""},
        ),
        (
            {
                "PatientSex": b"f ",
                "PatientBirthDate": b"1970.01.31",
                "StudyDate": b"2024-02-29",
                "StudyTime": b"10:15:00",
                "StudyDescription": b"x" * 70,
            },
            {
                "PatientSex": "F",
                "PatientBirthDate": "19700131",
                "StudyDate": "20240229",
                "StudyTime": "101500",
                "StudyDescription": "x" * 64,
            },
        ),
    ],
    ids=["absent", "unusable", "repairable"],
)
def test_malformed_sources_give_valid_objects(raw, expected, tmp_path):
    for dataset in build_all(frames_as_received(**raw)).values():
        read = through_file(dataset)
        assert {keyword: str(read.get(keyword)) for keyword in expected} == expected
        assert_valid(save(dataset, tmp_path))


@pytest.mark.filterwarnings("ignore:Incorrect value for Specific Character Set")
@pytest.mark.filterwarnings("ignore:Unknown encoding")
@pytest.mark.parametrize(
    ("character_set", "raw", "name", "written_in"),
    [
        (b"\\ISO 2022 IR 87", JAPANESE, "Yamada^Tarou=山田^太郎", "ISO_IR 192"),
        (b"\\ISO 2022 IR 149", KOREAN, "Hong^Gildong=洪^吉洞", "ISO_IR 192"),
        (b"ISO_IR 144", "Иванов^Пётр".encode("iso8859_5"), "Иванов^Пётр", "ISO_IR 192"),
        (b"ISO_IR 100", b"M\xfcller^Zo\xeb", "Müller^Zoë", "ISO_IR 100"),
        (b"ISO_IR 192", "Müller^Zoë".encode(), "Müller^Zoë", "ISO_IR 100"),
        (b"ISO IR 100", b"M\xfcller^Zo\xeb", "Müller^Zoë", "ISO_IR 100"),
        (b"", b"M\xfcller^Zo\xeb", "Müller^Zoë", "ISO_IR 100"),
        (b"ISO_IR 6", b"Doe^Jane", "Doe^Jane", "ISO_IR 100"),
        (b"NONSENSE", b"Doe^Jane", "Doe^Jane", "ISO_IR 100"),
    ],
)
def test_names_stay_intact(character_set, raw, name, written_in, tmp_path):
    objects = build_all(frames_as_received(SpecificCharacterSet=character_set, PatientName=raw))
    for dataset in objects.values():
        read = through_file(dataset)
        assert (str(read.PatientName), read.SpecificCharacterSet) == (name, written_in)
    assert_valid(save(objects["sr"], tmp_path))


def test_identifiers_go_unchanged_and_into_no_warning_or_log(recwarn, caplog):
    caplog.set_level(logging.DEBUG)
    raw = {
        "PatientName": b"Secret",
        "PatientID": b"Secret\\1",
        "AccessionNumber": b"Secret" * 4,
        "StudyInstanceUID": b"1.02.Secret",
        "PatientBirthDate": b"Secret",
    }
    for dataset in build_all(frames_as_received(**raw)).values():
        buffer = BytesIO()
        dataset.save_as(buffer)
        assert dataset.PatientName == "Secret"
        assert dataset.StudyInstanceUID == "1.02.Secret"
        assert b"Secret\\1" in buffer.getvalue()
        assert dataset.AccessionNumber == "Secret" * 4
    assert not recwarn.list
    assert "Secret" not in caplog.text


def test_issuers_are_kept_and_doubtful_values_are_not(tmp_path):
    frames = classic_frames()
    issuer = item(UniversalEntityID="2.25.9", UniversalEntityIDType="ISO")
    frames[0].dataset.update(
        {
            "IssuerOfPatientID": "NORTH",
            "IssuerOfPatientIDQualifiersSequence": [issuer],
            "PatientAge": "054Y",
        }
    )
    for dataset in build_all(frames).values():
        assert dataset.IssuerOfPatientID == "NORTH"
        assert list(dataset.IssuerOfPatientIDQualifiersSequence) == [issuer]
        assert not {"PatientWeight", "PatientSize", "PatientAge"} & set(dataset.dir())
        assert_valid(save(dataset, tmp_path))


@pytest.mark.parametrize("make", [classic_frames, enhanced_frames])
def test_sources_are_neither_changed_nor_shared(make):
    frames = make()
    before = copy.deepcopy(frames)
    for dataset in build_all(frames).values():
        made = set(map(id, dataset.iterall()))
        assert made.isdisjoint(id(element) for f in frames for element in f.dataset.iterall())
    assert frames == before


def made_uids(provenance):
    frames = classic_frames()
    given = {element.value for frame in frames for element in frame.dataset if element.VR == "UI"}
    return [
        element.value
        for dataset in build_all(frames, provenance=provenance).values()
        for element in dataset.iterall()
        if element.VR == "UI"
        and element.value.is_private
        and element.value not in given | {"2.25.201"}
    ]


def test_uids_follow_from_the_identity_alone():
    first = made_uids(PROVENANCE)
    assert first == made_uids(Provenance(PROVENANCE.identity, PROVENANCE.software_version))
    assert all(uid.startswith("2.25.") and uid.is_valid for uid in first)
    # Three models, the software and the coding scheme are the same whatever the study.
    assert len(set(first) & set(made_uids(replace(PROVENANCE, identity="cd34")))) == 5


def test_each_model_is_named_as_equipment():
    equipment = build_all(classic_frames())["sr"].ContributingEquipmentSequence
    assert [(item.ManufacturerModelName, item.SoftwareVersions) for item in equipment] == [
        ("body-stats", "5d1c09aa"),
        ("tissue-unet", "9f3a61c2"),
        ("level-finder", "07be44d1"),
    ]
    assert len({item.DeviceUID for item in equipment}) == 3


def test_our_objects_are_known_when_they_come_back():
    coerced = {"PatientName": "Other^Name", "PatientID": "9", "StudyInstanceUID": "2.25.7"}
    new_uids = {"SOPInstanceUID": "2.25.8", "SeriesInstanceUID": "2.25.9"}
    new_equipment = {"Manufacturer": "Acme"}
    for dataset in build_all(classic_frames()).values():
        for changes, own in (
            (coerced | new_uids, True),
            (coerced | new_equipment, True),
            (new_uids | new_equipment, False),
            ({"SOPClassUID": CTImageStorage}, False),
        ):
            returned = through_file(dataset)
            returned.update(changes)
            assert is_own(returned) is own
    assert not is_own(pydicom.Dataset())
