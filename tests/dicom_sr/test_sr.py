from dataclasses import replace
from io import BytesIO

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom import Dataset
from pydicom.data import get_testdata_file
from pydicom.uid import ImplicitVRLittleEndian

from dicom_sr import (
    STANDARD_TITLE,
    Check,
    ForeignReportError,
    Provenance,
    ResultError,
    Tissue,
    Verdict,
    build_seg,
    build_sr,
    codes,
    read_sr,
)
from dicom_sr.content import Content
from tests.dicom_sr.samples import (
    COMPOSITION,
    PROVENANCE,
    SERIES_UID,
    build_all,
    classic_frames,
    header,
    random_labels,
    save,
    study_result,
    through_file,
)
from tests.validators import assert_valid, read_with_dcmqi, run_tool

SOURCES = {SERIES_UID: [header()]}


@pytest.fixture(scope="module")
def objects():
    return build_all(classic_frames())


def groups(sr):
    return sr.ContentSequence[-1].ContentSequence


def templates(sr):
    return [group.ContentTemplateSequence[0].TemplateIdentifier for group in groups(sr)]


def test_dcmqi_returns_our_values(objects, tmp_path):
    numbers, classes = read_with_dcmqi(save(objects["sr"], tmp_path), tmp_path)
    assert numbers["29463-7", None, "HEADER"] == (181, "kg")
    assert numbers["29463-7", None, "ESTIMATE"] == (82.4, "kg")
    assert classes["29463-7", None, "VERDICT"]["CodeValue"] == "IMPLAUSIBLE"
    assert classes["121032", None, "ESTIMATE"]["CodeValue"] == "M"
    assert numbers["127954009", "36470004", "42798000"] == (151.2, "cm2")
    assert numbers["127954009", "36470004", "112181"] == (41, "[hnsf'U]")
    assert numbers["INDICES", "36470004", "SMI"] == (49.4, "cm2/m2")
    assert numbers["VAT", "T12_L4", "118565006"] == (1500, "cm3")
    assert ("67769002", "T12_L4", "118565006") not in numbers
    assert classes["67769002", "T12_L4", "WITHHELD"]["CodeValue"] == "118565006"
    assert classes["67769002", "36470004", "HAS_NOTES"]["CodeMeaning"] == "Yes"


def test_highdicom_finds_the_volumes_with_their_segments_and_range(objects, tmp_path):
    report = hd.sr.srread(save(objects["sr"], tmp_path)).content
    (group,) = report.get_volumetric_roi_measurement_groups(finding_type=codes.TISSUES[Tissue.VAT])
    (volume,) = group.get_measurements(name=codes.VOLUME)
    assert volume.value == 1500
    assert volume.finding_sites[0].value == codes.T12_L4
    assert group.referenced_segment.referenced_segment_numbers == [3]
    assert group.tracking_uid == objects["seg"].SegmentSequence[2].TrackingUID


def test_each_area_points_to_its_tissue_on_the_l3_slice():
    frames = classic_frames()
    labels = random_labels(frames)
    labels[0] = 0
    labels[2][labels[2] == Tissue.SAT] = 0
    objects = build_all(frames, labels)
    found = {}
    for group, template in zip(groups(objects["sr"]), templates(objects["sr"]), strict=True):
        if template == "1410":
            mask, image = (
                i.ReferencedSOPSequence[0] for i in group.ContentSequence if i.ValueType == "IMAGE"
            )
            assert image.ReferencedSOPInstanceUID == frames[2].dataset.SOPInstanceUID
            tissue = Content(group).choice(codes.FINDING, codes.TISSUES)
            found[tissue] = objects["seg"].pixel_array[mask.ReferencedFrameNumber - 1]
    assert set(found) == set(Tissue) - {Tissue.SAT}
    for tissue, mask in found.items():
        np.testing.assert_array_equal(mask, labels[2] == tissue)
    assert read_sr(objects["sr"]) == study_result()


def test_only_the_segmented_series_references_the_seg():
    frames = classic_frames()
    seg = build_seg(frames, random_labels(frames), COMPOSITION, PROVENANCE)
    result = study_result(series_uid="2.25.999")
    sr = build_sr(result, SOURCES, PROVENANCE, seg=seg, l3_frame=frames[2])
    assert set(templates(sr)) == {"1501"}


def test_it_reads_as_text(objects, tmp_path):
    text = run_tool("dsrdump", "+Pl", save(objects["sr"], tmp_path)).stdout
    assert "not a medical device" in text
    assert "Weight: the header says 181 kg; the images suggest 82.4 kg (64 to 103)." in text
    assert "A localizer" in text
    overview = text.partition("Imaging Measurements")[0]
    assert "At L3: skeletal muscle 151.2 cm" in overview
    assert "muscle density 39 HU. Subcutaneous fat is cut off" in overview
    assert "CONTINUOUS" not in text


def test_evidence_lists_each_usable_source_and_the_seg_once(objects):
    sources = {SERIES_UID: [header(), header(), header(SOPInstanceUID="")], "2.25.201": []}
    sr = build_sr(study_result(), sources, PROVENANCE, seg=objects["seg"])
    listed = [
        instance.ReferencedSOPInstanceUID
        for series in sr.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
        for instance in series.ReferencedSOPSequence
    ]
    assert listed == [header().SOPInstanceUID, objects["seg"].SOPInstanceUID]


def test_a_source_with_nothing_in_it_still_gives_a_valid_report(tmp_path):
    sr = build_sr(study_result(composition=None), {"": [Dataset()]}, PROVENANCE)
    assert_valid(save(sr, tmp_path))


def test_a_report_names_the_one_it_replaces_but_never_itself(objects, tmp_path):
    first = objects["sr"]
    second = build_sr(study_result(), SOURCES, Provenance("cd34", "1.2.3"), predecessor=first)
    (series,) = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == first.SOPInstanceUID
    assert_valid(save(second, tmp_path))
    again = build_sr(study_result(), SOURCES, PROVENANCE, predecessor=first)
    assert "PredecessorDocumentsSequence" not in again


def test_the_title_can_be_the_standard_one():
    sr = build_sr(study_result(), SOURCES, replace(PROVENANCE, title=STANDARD_TITLE))
    assert sr.ConceptNameCodeSequence[0].CodeValue == "126000"
    assert read_sr(sr) == study_result()


def test_it_is_read_after_an_archive_made_it_implicit_vr(objects):
    sr = through_file(objects["sr"])
    sr.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    assert read_sr(through_file(sr)) == study_result()


def test_a_check_from_a_later_version_is_passed_over(objects):
    sr = through_file(objects["sr"])
    groups(sr)[1].ContentSequence[2].ConceptCodeSequence[0].CodeValue = "NEW"
    assert list(read_sr(sr).series[0].checks) == ["height", "sex", "kernel", "contrast"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["test-SR.dcm", "reportsi.dcm", "CT_small.dcm"])
def test_foreign_objects_are_refused(name):
    with pytest.raises(ForeignReportError):
        read_sr(pydicom.dcmread(get_testdata_file(name, download=False)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda groups: groups[1].ContentSequence.pop(3), 'lacks its "Verdict"'),
        (lambda groups: groups[1].ContentSequence[5].pop("MeasuredValueSequence"), "damaged"),
        (lambda groups: groups.pop(0), "damaged"),
    ],
)
def test_a_damaged_report_is_refused(objects, damage, message):
    sr = through_file(objects["sr"])
    damage(groups(sr))
    with pytest.raises(ResultError, match=message):
        read_sr(sr)


@pytest.mark.filterwarnings("ignore")
def test_a_report_that_is_cut_short_never_passes_for_whole(objects, tmp_path):
    whole = save(objects["sr"], tmp_path).read_bytes()
    for length in range(len(whole) - 1, 4000, -997):
        with pytest.raises(ResultError, match="cut short"):
            read_sr(pydicom.dcmread(BytesIO(whole[:length])))


def test_what_cannot_be_encoded_is_refused():
    result = study_result()
    with pytest.raises(ResultError, match="at least one source"):
        build_sr(result, {SERIES_UID: []}, PROVENANCE)
    series = replace(result.series[0], checks={"mood": Check(verdict=Verdict.MISSING)})
    with pytest.raises(ResultError, match="not in the table of checks"):
        build_sr(replace(result, series=(series,)), SOURCES, PROVENANCE)


def test_the_validators_notice_a_broken_report(objects, tmp_path):
    sr = through_file(objects["sr"])
    del sr.CompletionFlag
    with pytest.raises(AssertionError, match="CompletionFlag"):
        assert_valid(save(sr, tmp_path))
