"""From the instances of one series to its main stack of parallel slices."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from service.imaging import tags
from service.imaging.content import check_content, modality_of
from service.imaging.errors import ImagingError
from service.imaging.files import Instance
from service.imaging.frames import Frame, Layout, Vector, frame_attributes, image_type, make_frame
from service.imaging.header import Header, read_header
from service.imaging.limits import AXIAL_DEG, MAX_LOADED_BYTES, MAX_SERIES_FRAMES
from service.imaging.phases import Placed, Run, one_pass
from service.imaging.spacing import SAME_POSITION_MM, find_gaps


@dataclass(frozen=True, kw_only=True, eq=False)
class Stack:
    """Parallel frames, one at each position, ascending along `layout.normal`.

    Slices are missing after each index in `gaps`. `thickness_mm` is the header's, or failing
    that the spacing; only a lone slice can have neither.
    """

    series_uid: str
    modality: str
    number: int | None
    description: str | None
    notes: tuple[str, ...]
    header: Header = field(repr=False)
    frames: tuple[Frame, ...] = field(repr=False)
    layout: Layout
    positions_mm: Vector = field(repr=False)
    gaps: tuple[int, ...]
    thickness_mm: float | None

    @property
    def step_mm(self) -> float | None:
        """The usual distance between slices."""
        return _step_mm(self.positions_mm)

    @property
    def coverage_mm(self) -> float:
        """From the first slice to the last, less the gaps."""
        return float(np.delete(np.diff(self.positions_mm), self.gaps).sum())

    @property
    def image_type(self) -> tuple[str, ...]:
        """That of the middle frame, as a stack may begin or end with images of another kind."""
        return image_type(self.frames[len(self.frames) // 2].attributes)

    def affine(self) -> NDArray[np.float64]:
        """Maps (frame, row, column, 1) to LPS millimetres. It is sheared for a tilted gantry."""
        origins = np.array([frame.origin_mm for frame in self.frames])
        step = self.layout.normal * (self.thickness_mm or 1.0)
        if len(origins) > 1:
            step = (origins[-1] - origins[0]) / (len(origins) - 1)
        errors = origins - origins[0] - np.outer(np.arange(len(origins)), step)
        if self.gaps or np.abs(errors).max() > max(0.1 * np.linalg.norm(step), SAME_POSITION_MM):
            raise ImagingError("The slices are not evenly spaced along one line")
        affine = np.eye(4)
        affine[:3] = np.column_stack([step, self.layout.down_mm, self.layout.across_mm, origins[0]])
        return affine

    def load(self) -> NDArray[np.float32]:
        """Every frame, rescaled and as stored: [frame, row, column]."""
        rows, columns = self.layout.shape
        if len(self.frames) * rows * columns * 4 > MAX_LOADED_BYTES:
            raise ImagingError(f"The stack needs more than {MAX_LOADED_BYTES >> 30} GiB to load")
        array = np.empty((len(self.frames), rows, columns), np.float32)
        for index, frame in enumerate(self.frames):
            array[index] = frame.rescaled(frame.stored())
        return array


def series_number(dataset: Dataset) -> int | None:
    return tags.integer(dataset, "SeriesNumber")


def series_description(dataset: Dataset) -> str | None:
    return "\\".join(tags.texts(dataset, "SeriesDescription")) or None


def build_stack(instances: Sequence[Instance]) -> Stack:
    """The main stack of a series. Raises `ImagingError` with the reason if there is none."""
    if sum(instance.frame_count for instance in instances) > MAX_SERIES_FRAMES:
        raise ImagingError(f"The series has more images than the limit of {MAX_SERIES_FRAMES:,}")
    frames, left_out = _usable_frames(instances)
    if not frames:
        raise ImagingError(min(left_out, key=lambda reason: (-left_out[reason], reason)))
    unique = _without_copies(frames)
    layout, parallel = _main_group(unique)
    modality = modality_of(parallel[0].dataset)
    run, duplicates = one_pass(_placed(parallel, layout), may_interleave=modality == "MR")
    left_out["A duplicate"] = len(frames) - len(unique) + duplicates
    left_out["Another orientation, size or frame of reference"] = len(unique) - len(parallel)
    left_out["Another phase, echo or reconstruction"] = len(parallel) - len(run) - duplicates

    kept = tuple(placed.frame for placed in run)
    positions_mm = np.array([placed.position_mm for placed in run])
    gaps = tuple(find_gaps(positions_mm))
    middle = kept[len(kept) // 2]
    return Stack(
        series_uid=middle.instance.series_uid,
        modality=modality,
        number=series_number(middle.dataset),
        description=series_description(middle.dataset),
        notes=tuple(_notes(left_out, np.diff(positions_mm)[list(gaps)], middle)),
        header=read_header([frame.attributes for frame in kept]),
        frames=kept,
        layout=layout,
        positions_mm=positions_mm,
        gaps=gaps,
        thickness_mm=_thickness_mm(kept) or _step_mm(positions_mm),
    )


def _usable_frames(instances: Sequence[Instance]) -> tuple[list[Frame], Counter[str]]:
    frames: list[Frame] = []
    left_out: Counter[str] = Counter()
    for instance in sorted(instances, key=lambda instance: (instance.sop_uid, instance.path)):
        try:
            modality = modality_of(instance.dataset)
            if isinstance(instance.pixels, str):
                raise ImagingError(instance.pixels)
            each = frame_attributes(instance)
        except ImagingError as error:
            left_out[str(error)] += instance.frame_count
            continue
        for number, attributes in each:
            try:
                check_content(attributes, modality)
                frames.append(make_frame(instance, instance.pixels, number, attributes))
            except ImagingError as error:
                left_out[str(error)] += 1
    return frames, left_out


def _without_copies(frames: list[Frame]) -> list[Frame]:
    unique: dict[tuple[str, int | None], Frame] = {}
    for frame in frames:
        first = unique.setdefault((frame.sop_uid, frame.frame_number), frame)
        if first.origin_mm != frame.origin_mm:
            raise ImagingError("Different images share one SOPInstanceUID")
    return list(unique.values())


def _main_group(frames: list[Frame]) -> tuple[Layout, list[Frame]]:
    """The frames of one layout at the most positions. For CT, axial ones come first."""
    references = [tags.text(frame.dataset, "FrameOfReferenceUID") or "" for frame in frames]
    if len(set(references)) == len(frames) > 2:  # de-identified one file at a time
        references = [""] * len(frames)
    exact: defaultdict[tuple[str, Layout], list[Frame]] = defaultdict(list)
    for frame, reference in zip(frames, references, strict=True):
        exact[reference, frame.layout].append(frame)

    groups: list[tuple[str, Layout, list[Frame]]] = []
    for reference, layout in sorted(exact, key=lambda key: (-len(exact[key]), key)):
        # A radial series has a layout for every frame; looking at a few groups keeps it linear.
        for its_reference, its_layout, members in (*groups[:8], *groups[8:][-8:]):
            if reference == its_reference and layout.matches(its_layout):
                members.extend(exact[reference, layout])
                break
        else:
            groups.append((reference, layout, exact[reference, layout]))

    def merit(group: tuple[str, Layout, list[Frame]]) -> tuple[bool, int]:
        _, layout, members = group
        positions = len({frame.origin_mm for frame in members})
        is_axial_ct = modality_of(members[0].dataset) == "CT" and layout.tilt_deg <= AXIAL_DEG
        # A reformat often carries one axial image that shows where its planes lie.
        return is_axial_ct and positions > 2, positions

    return max(groups, key=merit)[1:]


def _placed(frames: list[Frame], layout: Layout) -> Run:
    positions_mm = np.array([frame.origin_mm for frame in frames]) @ layout.normal
    return [Placed(float(positions_mm[i]), frames[i]) for i in positions_mm.argsort(kind="stable")]


def _step_mm(positions_mm: Vector) -> float | None:
    steps = np.diff(positions_mm)
    return round(float(statistics.median_low(steps)), 4) if len(steps) else None


def _thickness_mm(frames: Sequence[Frame]) -> float | None:
    stated = [tags.number(frame.attributes, "SliceThickness") for frame in frames]
    usable = [thickness for thickness in stated if thickness and thickness > 0]
    return statistics.median_low(usable) if usable else None


def _notes(left_out: Counter[str], gaps_mm: Vector, middle: Frame) -> Iterator[str]:
    for reason, count in sorted((+left_out).items()):
        yield f"{count} image{'s' * (count > 1)} left out: {reason[0].lower()}{reason[1:]}"
    if len(gaps_mm) == 1:
        yield f"Slices are missing in a gap of {gaps_mm[0]:.1f} mm"
    elif len(gaps_mm):
        yield f"Slices are missing in {len(gaps_mm)} gaps of up to {gaps_mm.max():.1f} mm"
    if tags.text(middle.attributes, "LossyImageCompression") == "01":
        yield "The images were compressed with loss"
