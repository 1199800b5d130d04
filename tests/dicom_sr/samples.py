"""A small study, and a result that uses every field."""

from io import BytesIO

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage

from dicom_sr import (
    BodySize,
    Check,
    Composition,
    Model,
    Provenance,
    RangeMeasures,
    SeriesResult,
    SliceMeasures,
    SourceFrame,
    Status,
    StudyResult,
    Verdict,
    build_seg,
    build_sr,
    build_summary,
    summary_picture,
)

STUDY_UID, SERIES_UID = "2.25.100", "2.25.200"
ROWS, COLUMNS = 18, 22
PROVENANCE = Provenance("ab12" * 16, "1.2.3")
BODY = Model("body-stats", "5d1c09aa")

COMPOSITION = Composition(
    l3=SliceMeasures(
        z_mm=-412.5,
        muscle_area_cm2=151.2,
        muscle_density_hu=41.0,
        sat_area_cm2=190.3,
        vat_area_cm2=120.9,
        muscular_fat_area_cm2=9.1,
        vat_sat_ratio=0.64,
        smi_cm2_m2=49.4,
        height_m=1.75,
        height_source="header",
        notes=("Subcutaneous fat touches the edge of the image, so its area may be too low.",),
    ),
    t12_l4=RangeMeasures(
        t12_z_mm=-310.0,
        l4_z_mm=-445.0,
        muscle_volume_cm3=1900.0,
        muscle_density_hu=39.0,
        vat_volume_cm3=1500.0,
        muscular_fat_volume_cm3=110.0,
        notes=("Subcutaneous fat is cut off by the field of view and is withheld.",),
    ),
    levels_z_mm={"T12": -310.0, "L3": -412.5, "L4": -445.0},
    tissue_model=Model("tissue-unet", "9f3a61c2"),
    level_model=Model("level-finder", "07be44d1"),
)
CHECKED = {
    "weight": Check(
        verdict=Verdict.IMPLAUSIBLE,
        header=181.0,
        estimate=82.4,
        low=64.0,
        high=103.0,
        unit="kg",
        reason="Looks like pounds",
        model=BODY,
    ),
    "height": Check(
        verdict=Verdict.NOT_ASSESSED, header=175.0, unit="cm", reason="No model for it"
    ),
    "sex": Check(verdict=Verdict.PLAUSIBLE, header="M", estimate="M", confidence=0.98, model=BODY),
    "kernel": Check(verdict=Verdict.PLAUSIBLE, header="I30f", estimate="soft", model=BODY),
    "contrast": Check(verdict=Verdict.MISSING, estimate="present", model=BODY),
}


def study_result(study_uid=STUDY_UID, series_uid=SERIES_UID, composition=COMPOSITION):
    analyzed = SeriesResult(
        series_uid=series_uid,
        status=Status.ANALYZED,
        modality="CT",
        number=3,
        description="Abdomen 3.0",
        notes=("One duplicate slice was left out.",),
        checks=CHECKED,
        body_size=BodySize(
            bmi_kg_m2=26.9, bsa_m2=2.0, weight_source="estimate", height_source="header"
        ),
        composition=composition,
    )
    skipped = SeriesResult(
        series_uid="2.25.201", status=Status.SKIPPED, reason="A localizer", number=1
    )
    return StudyResult(study_uid=study_uid, series=(analyzed, skipped))


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def header(**attributes):
    dataset = item(
        PatientName="Doe^Jane",
        PatientID="MRN4711",
        PatientBirthDate="19700131",
        PatientSex="F",
        PatientWeight=181,
        PatientSize=1.75,
        StudyInstanceUID=STUDY_UID,
        StudyDate="20240229",
        StudyTime="101500",
        StudyID="7",
        AccessionNumber="ACC0815",
        Modality="CT",
        SeriesInstanceUID=SERIES_UID,
        FrameOfReferenceUID="2.25.300",
        SOPClassUID=CTImageStorage,
        SOPInstanceUID="2.25.400",
        Rows=ROWS,
        Columns=COLUMNS,
    )
    dataset.update(attributes)
    return dataset


AXIAL = (1, 0, 0, 0, 1, 0)
EVEN_MM = [(-9, -7, z) for z in (-418.5, -415.5, -412.5, -409.5)]


def classic_frames(positions_mm=EVEN_MM, orientation=AXIAL):
    return [
        SourceFrame(
            header(
                SOPInstanceUID=f"2.25.40{index}",
                ImagePositionPatient=list(position),
                ImageOrientationPatient=list(orientation),
                PixelSpacing=[0.8, 0.7],
                SliceThickness=3,
            )
        )
        for index, position in enumerate(positions_mm)
    ]


def enhanced_frames(positions_mm=EVEN_MM, sop_class=EnhancedCTImageStorage, uid="2.25.500"):
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=list(AXIAL))],
        PixelMeasuresSequence=[item(PixelSpacing=[0.8, 0.7], SliceThickness=3)],
    )
    dataset = header(
        SOPClassUID=sop_class,
        SOPInstanceUID=uid,
        NumberOfFrames=len(positions_mm),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[
            item(PlanePositionSequence=[item(ImagePositionPatient=list(position))])
            for position in positions_mm
        ],
    )
    return [SourceFrame(dataset, number + 1) for number in range(len(positions_mm))]


def random_labels(frames):
    shape = (len(frames), frames[0].dataset.Rows, frames[0].dataset.Columns)
    return np.random.default_rng(0).integers(0, 5, shape, dtype=np.uint8)


def build_all(frames, labels=None, provenance=PROVENANCE):
    """The three objects by kind, with L3 on the middle frame."""
    source = frames[0].dataset
    labels = random_labels(frames) if labels is None else labels
    seg = build_seg(frames, labels, COMPOSITION, provenance)
    result = study_result(seg.StudyInstanceUID, source.SeriesInstanceUID)
    sources = {source.SeriesInstanceUID: [frame.dataset for frame in frames]}
    sr = build_sr(result, sources, provenance, seg=seg, l3_frame=frames[len(frames) // 2])
    return {"seg": seg, "sr": sr, "summary": build_summary(PICTURE, source, provenance)}


def through_file(dataset):
    buffer = BytesIO()
    dataset.save_as(buffer)
    buffer.seek(0)
    return pydicom.dcmread(buffer)


def save(dataset, folder):
    path = folder / f"{dataset.Modality}.dcm"
    dataset.save_as(path)
    return path


PICTURE = summary_picture(study_result(), SERIES_UID).resize((31, 21))
