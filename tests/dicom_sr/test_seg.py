import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom.uid import ExplicitVRLittleEndian, LegacyConvertedEnhancedCTImageStorage

from dicom_sr import ResultError, SourceFrame, Tissue, build_seg
from tests.dicom_sr.samples import (
    COMPOSITION,
    EVEN_MM,
    PROVENANCE,
    build_all,
    classic_frames,
    enhanced_frames,
    random_labels,
    save,
    through_file,
)
from tests.validators import assert_valid, run_tool

STACKS = {
    "even": classic_frames,
    "single": lambda: classic_frames(EVEN_MM[:1]),
    "shuffled": lambda: [classic_frames()[index] for index in (2, 0, 3, 1)],
    "uneven": lambda: classic_frames([(0, 0, z) for z in (0, 1, 2, 7.5)]),
    "tilted": lambda: classic_frames(orientation=(1, 0, 0, 0, 0.96, -0.28)),
    "enhanced": enhanced_frames,
    "part of enhanced": lambda: enhanced_frames()[:0:-1],
    "legacy converted": lambda: enhanced_frames(sop_class=LegacyConvertedEnhancedCTImageStorage),
    "two enhanced": lambda: (
        enhanced_frames(EVEN_MM[:2]) + enhanced_frames(EVEN_MM[2:], uid="2.25.501")
    ),
}


def position_mm(frame):
    if frame.frame_number is None:
        return frame.dataset.ImagePositionPatient
    group = frame.dataset.PerFrameFunctionalGroupsSequence[frame.frame_number - 1]
    return group.PlanePositionSequence[0].ImagePositionPatient


def decode(seg, frames):
    """The labels, placed by each frame's reference. Its position must be that of its source."""
    seg = through_file(seg)
    indices = {(f.dataset.SOPInstanceUID, f.frame_number): i for i, f in enumerate(frames)}
    labels = np.zeros((len(frames), seg.Rows, seg.Columns), np.uint8)
    masks = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    for mask, group in zip(masks, seg.PerFrameFunctionalGroupsSequence, strict=True):
        (source,) = group.DerivationImageSequence[0].SourceImageSequence
        index = indices[source.ReferencedSOPInstanceUID, source.get("ReferencedFrameNumber")]
        assert source.ReferencedSOPClassUID == frames[index].dataset.SOPClassUID
        assert source.SpatialLocationsPreserved == "YES"
        position = group.PlanePositionSequence[0].ImagePositionPatient
        np.testing.assert_allclose(position, position_mm(frames[index]), atol=1e-6)
        labels[index] += mask * group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    return labels


def assert_encodes(frames, labels, folder):
    objects = build_all(frames, labels)
    np.testing.assert_array_equal(decode(objects["seg"], frames), labels)
    listed = objects["seg"].ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert sorted(item.ReferencedSOPInstanceUID for item in listed) == sorted(
        {frame.dataset.SOPInstanceUID for frame in frames}
    )
    assert_valid(save(objects["seg"], folder))
    assert_valid(save(objects["sr"], folder))
    return objects["seg"]


@pytest.mark.parametrize("name", STACKS)
def test_masks_land_on_their_source_frames(name, tmp_path):
    frames = STACKS[name]()
    seg = assert_encodes(frames, random_labels(frames), tmp_path)
    assert seg.SegmentationType == "BINARY"
    assert seg.file_meta.TransferSyntaxUID == ExplicitVRLittleEndian
    assert seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing == [0.8, 0.7]


@pytest.mark.parametrize(
    "pattern",
    [
        "series/abdomen-ct/*",
        "awkward/dicom2nifti/ct_tilt_no_tag/*",
        "awkward/dicom2nifti/ct_missing_slice/*",
        "awkward/dcm_qa_ct/ct_phantom_tilt/*",
        "awkward/pydicom-data/eCT_Supplemental.dcm",
        "awkward/derived/CT_small_bigendian.dcm",
    ],
)
def test_real_headers(data, pattern, tmp_path):
    frames = []
    for path in sorted(data.glob(pattern))[:5]:
        dataset = pydicom.dcmread(path, stop_before_pixels=True)
        count = int(dataset.get("NumberOfFrames", 0))
        frames += [SourceFrame(dataset, number) for number in range(1, count + 1) or [None]]
    assert_encodes(frames, random_labels(frames), tmp_path)


def test_empty_frames_are_left_out_and_absent_tissues_still_described(tmp_path):
    frames = classic_frames()
    labels = np.zeros_like(random_labels(frames))
    labels[1, 2, 3] = labels[3, 4, 5] = Tissue.VAT
    seg = assert_encodes(frames, labels, tmp_path)
    assert seg.NumberOfFrames == 2
    assert [(item.SegmentNumber, item.SegmentLabel) for item in seg.SegmentSequence] == [
        (1, "Skeletal muscle"),
        (2, "Subcutaneous fat"),
        (3, "Visceral fat"),
        (4, "Muscular fat"),
    ]


def test_no_tissue_at_all(tmp_path):
    frames = classic_frames()
    assert_encodes(frames, np.zeros_like(random_labels(frames)), tmp_path)


def test_a_source_without_thickness_or_frame_of_reference(tmp_path):
    frames = classic_frames([(0, 0, z) for z in (0, 2, 4, 9)])
    for frame in frames:
        del frame.dataset.SliceThickness, frame.dataset.FrameOfReferenceUID
    seg = assert_encodes(frames, random_labels(frames), tmp_path)
    assert seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SliceThickness == 2


def test_a_lossy_source_is_declared(tmp_path):
    frames = classic_frames()
    frames[1].dataset.LossyImageCompression = "01"
    assert assert_encodes(frames, random_labels(frames), tmp_path).LossyImageCompression == "01"


def test_highdicom_returns_our_masks_by_source_image_and_as_a_volume(tmp_path):
    frames = STACKS["shuffled"]()
    labels = random_labels(frames)
    labels[1][labels[1] == Tissue.SAT] = 0
    seg = hd.seg.segread(save(build_seg(frames, labels, COMPOSITION, PROVENANCE), tmp_path))
    uids = [frame.dataset.SOPInstanceUID for frame in frames]
    by_source = seg.get_pixels_by_source_instance(uids, combine_segments=True)
    np.testing.assert_array_equal(by_source, labels)
    volume = seg.get_volume(combine_segments=True)
    np.testing.assert_array_equal(volume.array, labels[[2, 0, 3, 1]])
    assert volume.position == pytest.approx(EVEN_MM[-1])


def test_dcmqi_returns_our_masks_in_place(tmp_path):
    frames = classic_frames()
    labels = random_labels(frames)
    path = save(build_seg(frames, labels, COMPOSITION, PROVENANCE), tmp_path)
    run_tool("segimage2itkimage", "--inputDICOM", path, "--outputDirectory", tmp_path, "-t", "nrrd")
    for tissue in Tissue:
        image = SimpleITK.ReadImage(tmp_path / f"{tissue.value}.nrrd")
        np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(image) > 0, labels == tissue)
        assert image.GetOrigin() == pytest.approx(EVEN_MM[0])
        assert image.GetSpacing() == pytest.approx((0.7, 0.8, 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frames, labels: frames.clear(), "at least one"),
        (lambda frames, labels: frames.pop(), "not on the source grid"),
        (lambda frames, labels: labels.fill(5), "not a tissue"),
        (lambda frames, labels: frames[1].dataset.pop("PixelSpacing"), "no usable PixelSpacing"),
        (lambda frames, labels: frames[1].dataset.pop("SOPInstanceUID"), "lacks its SOP"),
        (lambda frames, labels: frames.__setitem__(1, frames[0]), "share a position"),
    ],
)
def test_what_cannot_be_encoded_is_refused(change, message):
    frames = classic_frames()
    labels = random_labels(frames)
    change(frames, labels)
    with pytest.raises(ResultError, match=message):
        build_seg(frames, labels, COMPOSITION, PROVENANCE)
