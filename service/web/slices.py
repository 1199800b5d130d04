"""A study's slices with its SEG drawn on them. This decodes pixels, so it runs in a worker."""

import base64
from collections import defaultdict
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import highdicom as hd
import numpy as np
from numpy.typing import NDArray

from dicom_sr.panel import Panel, draw_panel
from service.errors import HabitusError
from service.imaging.files import read_instances
from service.imaging.frames import Frame
from service.imaging.grid import axial_grid
from service.imaging.hounsfield import as_hu, read_marked
from service.imaging.stacks import build_stack

MAX_SLICES = 48
_BOX = (560, 560)


@dataclass(frozen=True)
class Slice:
    """The pictures are data URLs. There is no overlay where the SEG has nothing."""

    z_mm: float
    plain: str
    overlay: str | None


class _Masks:
    """The SEG as it was delivered, read one frame at a time."""

    def __init__(self, path: Path | None) -> None:
        self._parts: defaultdict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
        if path is None:
            return
        self._seg = hd.seg.segread(path, lazy_frame_retrieval=True)
        for number, group in enumerate(self._seg.PerFrameFunctionalGroupsSequence, start=1):
            source = group.DerivationImageSequence[0].SourceImageSequence[0]
            key = source.ReferencedSOPInstanceUID, int(source.get("ReferencedFrameNumber", 1))
            tissue = group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
            self._parts[key].append((number, tissue))

    def parts(self, frame: Frame) -> list[tuple[int, int]]:
        """The SEG's frame number and the tissue, for each tissue on a source frame."""
        return self._parts[frame.sop_uid, frame.frame_number or 1]

    def labels(self, frame: Frame) -> NDArray[np.uint8]:
        labels = np.zeros(frame.layout.shape, np.uint8)
        for number, tissue in self.parts(frame):
            labels[self._seg.get_stored_frame(number) > 0] = tissue
        return labels


def render(spool: Path, series_uid: str, seg: Path | None, through_mm: float | None) -> list[Slice]:
    """Evenly spread slices of the segmented range, or else of the whole series, head first.

    The slice nearest to `through_mm` is always among them.
    """
    instances, _ = read_instances(sorted(spool.glob("*.dcm")))
    series = [one for one in instances if one.series_uid == series_uid]
    if not series:
        raise HabitusError("The images have been deleted")
    stack = build_stack(series)
    grid, masks = axial_grid(stack), _Masks(seg)
    row_mm, column_mm = stack.layout.spacing_mm[:: -1 if grid.turn.transpose else 1]

    segmented = [index for index, frame in enumerate(stack.frames) if masks.parts(frame)]
    indices = segmented or list(range(len(stack.frames)))
    anchor = 0 if through_mm is None else int(np.abs(grid.z_mm[indices] - through_mm).argmin())
    step = -(-len(indices) // MAX_SLICES)

    def one(index: int) -> Slice:
        frame = stack.frames[index]
        hu, overlay = grid.turn.apply(as_hu(read_marked(frame))), None
        if segmented:
            labels = np.ascontiguousarray(grid.turn.apply(masks.labels(frame)))
            overlay = _data_url(Panel(hu, (row_mm, column_mm), labels))
        z_mm = round(float(grid.z_mm[index]), 2)
        return Slice(z_mm, _data_url(Panel(hu, (row_mm, column_mm))), overlay)

    return [one(index) for index in reversed(indices[anchor % step :: step])]


def _data_url(panel: Panel) -> str:
    picture = BytesIO()
    draw_panel(panel, _BOX).save(picture, "JPEG", quality=85, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(picture.getvalue()).decode()}"
