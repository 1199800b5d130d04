"""Make a series from an array, or rewrite a real one.

A series is a list of datasets with their pixels. Each function returns a new series and leaves
its argument alone, so that they chain: `write_series(transcoded(tilted(series, 15), ...), folder)`.
"""

import copy
import itertools
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
from pydicom import Dataset, FileMetaDataset, dcmread, dcmwrite, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate
from pydicom.pixels import get_encoder, pixel_array
from pydicom.tag import Tag

AXIAL = (1, 0, 0, 0, 1, 0)
CORONAL = (1, 0, 0, 0, 0, -1)
SAGITTAL = (0, 1, 0, 0, 0, -1)

# Arguments to `reoriented`: the eight ways in which one image can be stored.
ORIENTATIONS = list(itertools.product((False, True), repeat=3))

LOSSLESS_SYNTAXES = [
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
]

_STUDY_UID = "2.25.1"
_GROUPS = {
    "PlanePositionSequence": ["ImagePositionPatient"],
    "PlaneOrientationSequence": ["ImageOrientationPatient"],
    "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
    "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept", "RescaleType"],
    "CTReconstructionSequence": ["ConvolutionKernel"],
    "CTXRayDetailsSequence": ["KVP"],
    "FrameContentSequence": ["StackID", "TemporalPositionIndex"],
}


def make_series(
    values, *, spacing_mm=(1.0, 1.0), step_mm=5.0, origins_mm=None, orientation=AXIAL, **tags
):
    """A CT series (or MR, with `Modality="MR"`) from [slice, row, column].

    By default slices are centred on the z axis and run up from z = 0. Every series made here
    belongs to one study unless `tags` say otherwise.
    """
    values = np.asarray(values)
    if origins_mm is None:
        y, x = -(np.array(values.shape[1:]) - 1) * spacing_mm / 2
        origins_mm = [(x, y, index * step_mm) for index in range(len(values))]
    is_mr = tags.get("Modality") == "MR"
    common = {
        "SOPClassUID": uid.MRImageStorage if is_mr else uid.CTImageStorage,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "Modality": "CT",
        "Manufacturer": "SIEMENS",
        "StudyDate": "20240102",
        "StudyTime": "101500",
        "PatientName": "Phantom^Pat",
        "PatientID": "PHANTOM-1",
        "StudyInstanceUID": _STUDY_UID,
        "SeriesInstanceUID": uid.generate_uid(None),
        "FrameOfReferenceUID": "2.25.2",
        "SeriesNumber": 2,
        "SliceThickness": step_mm,
    }
    if not is_mr:
        common |= {"ConvolutionKernel": "B30f", "KVP": 120}
    series = []
    for number, (image, origin) in enumerate(zip(values, origins_mm, strict=True), 1):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        _edit(dataset, common | {"SOPInstanceUID": uid.generate_uid(None)})
        dataset.InstanceNumber = number
        if not is_mr:
            dataset.RescaleSlope, dataset.RescaleIntercept = 1, -1024
        _place(dataset, origin, orientation, spacing_mm)
        _store(dataset, np.rint(image + (0.0 if is_mr else 1024.0)).astype(np.int16))
        _edit(dataset, tags)
        series.append(dataset)
    return series


def read_series(folder):
    """A real series, decompressed, in ascending order along its normal."""
    series = [dcmread(path) for path in sorted(Path(folder).iterdir())]
    for dataset in series:
        _store(dataset, pixel_array(dataset), dataset.BitsStored)
    normal = np.cross(*_axes(series[0]))
    normal *= np.sign(normal[np.abs(normal).argmax()])
    return sorted(series, key=lambda dataset: _origin(dataset) @ normal)


def write_series(series, folder):
    """Write files with no extension, after any already in the folder, and return their paths."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, dataset in enumerate(series, len(list(folder.iterdir()))):
        paths.append(folder / f"IM{number:05}")
        dataset.preamble = bytes(128)
        meta = dataset.file_meta
        meta.FileMetaInformationGroupLength = 0
        meta.MediaStorageSOPClassUID = dataset.get("SOPClassUID", "")
        syntax = meta.TransferSyntaxUID
        implicit, little = syntax.is_implicit_VR, syntax.is_little_endian
        dcmwrite(paths[-1], dataset, implicit_vr=implicit, little_endian=little)
    return paths


def edited(series, **tags):
    """Set tags. None deletes one, bytes go in unchecked, and a function is given the index."""
    series = _copied(series)
    for index, dataset in enumerate(series):
        _edit(dataset, {key: v(index) if callable(v) else v for key, v in tags.items()})
    return series


def with_new_uids(series, **tags):
    """The same images as other instances. They stay in their series unless `tags` move them."""
    return edited(series, SOPInstanceUID=lambda _: uid.generate_uid(None), **tags)


def with_values(series, change):
    """Replace each image's rescaled values by `change(values)`."""
    series = _copied(series)
    for dataset in series:
        dataset_values = change(values_of(dataset))
        dataset.RescaleSlope, dataset.RescaleIntercept = 1, 0
        _store(dataset, np.rint(dataset_values).astype(np.int16))
    return series


def values_of(dataset, frame_number=None):
    """The rescaled values of an image, or of one of its frames."""
    rescale, index = dataset, None
    if frame_number:
        [shared], index = dataset.SharedFunctionalGroupsSequence, frame_number - 1
        groups = dataset.PerFrameFunctionalGroupsSequence[index]
        holder = groups if "PixelValueTransformationSequence" in groups else shared
        [rescale] = holder.PixelValueTransformationSequence
    slope, intercept = rescale.get("RescaleSlope", 1), rescale.get("RescaleIntercept", 0)
    return pixel_array(dataset, index=index) * float(slope) + float(intercept)


def restored(series, *, signed, intercept, slope=1.0, bits=16):
    """The same HU from other stored values. `intercept` may be a function of the index."""
    series = _copied(series)
    for index, dataset in enumerate(series):
        offset = intercept(index) if callable(intercept) else intercept
        low = -(2 ** (bits - 1)) if signed else 0
        stored = np.rint((values_of(dataset) - offset) / slope).clip(low, low + 2**bits - 1)
        dataset.RescaleSlope, dataset.RescaleIntercept = slope, offset
        dataset.pop("PixelPaddingValue", None)
        _store(dataset, stored.astype(np.int16 if signed else np.uint16), bits)
    return series


def reoriented(series, transpose=False, flip_rows=False, flip_columns=False):
    """The same anatomy stored another way round, as for a prone or decubitus patient."""
    series = _copied(series)
    for dataset in series:
        image, origin = pixel_array(dataset), _origin(dataset)
        (across, down), spacing = _axes(dataset), np.array(dataset.PixelSpacing, float)
        if transpose:
            image, across, down, spacing = image.T, down, across, spacing[::-1]
        if flip_rows:
            origin = origin + down * spacing[0] * (image.shape[0] - 1)
            image, down = image[::-1], -down
        if flip_columns:
            origin = origin + across * spacing[1] * (image.shape[1] - 1)
            image, across = image[:, ::-1], -across
        _place(dataset, origin, [*across, *down], spacing)
        _store(dataset, image, dataset.BitsStored)
    return series


def resized(series, rows, columns):
    """The same field of view on another matrix, whose pixels need not be square."""
    series = _copied(series)
    for dataset in series:
        image, (across, down) = pixel_array(dataset), _axes(dataset)
        old = np.array(dataset.PixelSpacing, float)
        new = old * image.shape / (rows, columns)
        origin = _origin(dataset) + ((new - old) / 2) @ [down, across]
        _place(dataset, origin, [*across, *down], new)
        _store(dataset, cv2.resize(image, (columns, rows)), dataset.BitsStored)
    return series


def tilted(series, degrees):
    """An ascending axial series as a tilted gantry would have cut it. It gets no tilt tag."""
    volume = np.array([values_of(dataset) for dataset in series], np.float32)
    z_mm = np.array([_origin(dataset)[2] for dataset in series])
    rows = np.arange(volume.shape[1])
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    series = _copied(series)
    for dataset in series:
        spacing = np.array(dataset.PixelSpacing, float) / (cos, 1)
        z = _origin(dataset)[2] + (rows - rows.mean()) * spacing[0] * sin
        at = np.interp(z, z_mm, np.arange(len(z_mm)))
        below, above, share = np.floor(at).astype(int), np.ceil(at).astype(int), (at % 1)[:, None]
        image = volume[below, rows] * (1 - share) + volume[above, rows] * share
        _place(dataset, [*_origin(dataset)[:2], z[0]], (1, 0, 0, 0, cos, sin), spacing)
        dataset.RescaleSlope, dataset.RescaleIntercept = 1, 0
        _store(dataset, np.rint(image).astype(np.int16))
    return series


def multi_frame(series, *, legacy=False):
    """One Enhanced, or Legacy Converted, instance that holds these images as frames."""
    [dataset] = with_new_uids(series[:1])
    name = f"{'LegacyConverted' * legacy}Enhanced{dataset.Modality}ImageStorage"
    dataset.SOPClassUID = getattr(uid, name)
    dataset.NumberOfFrames = len(series)
    dataset.SharedFunctionalGroupsSequence = [Dataset()]
    dataset.PerFrameFunctionalGroupsSequence = [Dataset() for _ in series]
    for group, keywords in _GROUPS.items():
        items = [Dataset() for _ in series]
        for item, source in zip(items, series, strict=True):
            item.update({keyword: source.get(keyword) for keyword in keywords if keyword in source})
        _edit(dataset, dict.fromkeys(keywords))
        per_frame = group in ("PlanePositionSequence", "FrameContentSequence")
        if per_frame or any(item != items[0] for item in items):
            for groups, item in zip(dataset.PerFrameFunctionalGroupsSequence, items, strict=True):
                setattr(groups, group, [item])
        elif len(items[0]):
            setattr(dataset.SharedFunctionalGroupsSequence[0], group, items[:1])
    _store(dataset, np.array([pixel_array(source) for source in series]), dataset.BitsStored)
    return [dataset]


def transcoded(series, syntax, *, fragments=1, offset_table=True):
    """The same stored values in one of `LOSSLESS_SYNTAXES`."""
    series = _copied(series)
    for dataset in series:
        stored = pixel_array(dataset)
        _store(dataset, stored, dataset.BitsStored)
        if syntax == uid.ExplicitVRBigEndian:
            dataset.PixelData = stored.astype(stored.dtype.newbyteorder(">")).tobytes()
            dataset.remove_private_tags()  # those of unknown type cannot be byte-swapped
            dataset.set_original_encoding(None, None)
        elif syntax.is_encapsulated:
            images = stored.reshape(-1, dataset.Rows, dataset.Columns)
            frames = [_encoded(image, syntax, dataset.BitsStored) for image in images]
            dataset.PixelData = encapsulate(frames, fragments, has_bot=offset_table)
            dataset["PixelData"].VR = "OB"
            dataset["PixelData"].is_undefined_length = True
        dataset.file_meta.TransferSyntaxUID = syntax
    return series


def _encoded(image, syntax, bits):
    if syntax == uid.HTJ2KLossless:
        return imagecodecs.htj2k_encode(image, reversible=True)
    if syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1):
        predictor = 1 if syntax == uid.JPEGLosslessSV1 else 6
        unsigned = image.view(np.uint16) & (2**bits - 1)
        return imagecodecs.jpeg8_encode(
            unsigned, lossless=True, predictor=predictor, bitspersample=bits
        )
    rows, columns = image.shape
    return get_encoder(syntax).encode(
        image,
        rows=rows,
        columns=columns,
        number_of_frames=1,
        samples_per_pixel=1,
        photometric_interpretation="MONOCHROME2",
        bits_allocated=16,
        bits_stored=bits,
        pixel_representation=int(image.dtype.kind == "i"),
    )


def _copied(series):
    return [copy.deepcopy(dataset) for dataset in series]


def _edit(dataset, tags):
    for keyword, value in tags.items():
        tag = Tag(keyword)
        dataset.pop(tag, None)
        if isinstance(value, bytes):
            value += b" " * (len(value) % 2)
            dataset[tag] = RawDataElement(
                tag, dictionary_VR(tag), len(value), value, 0, False, True
            )
        elif value is not None:
            setattr(dataset, keyword, value)


def _origin(dataset):
    return np.array(dataset.ImagePositionPatient, float)


def _axes(dataset):
    return np.array(dataset.ImageOrientationPatient, float).reshape(2, 3)


def _place(dataset, origin, orientation, spacing):
    dataset.ImagePositionPatient = [round(float(value), 6) for value in origin]
    dataset.ImageOrientationPatient = [round(float(value), 8) for value in orientation]
    dataset.PixelSpacing = [round(float(value), 8) for value in spacing]


def _store(dataset, stored, bits=16):
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.Rows, dataset.Columns = stored.shape[-2:]
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, bits, bits - 1
    dataset.PixelRepresentation = int(stored.dtype.kind == "i")
    dataset.add_new("PixelData", "OW", stored.astype(stored.dtype.newbyteorder("<")).tobytes())
