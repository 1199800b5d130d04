"""The true axial grid of a stack, and how each frame lies on it.

A frame is first turned so that its rows run backwards and its columns to the left, then laid on
the grid as seen from above. A tilted frame stands above the grid by the same `lift_mm` whichever
frame it is. The grid's spacing is the frame's own as seen from above, so gantry tilt needs no
interpolation within the plane.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.imaging.errors import ImagingError
from service.imaging.frames import Vector
from service.imaging.limits import AXIAL_DEG, MAX_MATRIX
from service.imaging.stacks import Stack

# Below these, a misfit is rounding in the header.
_SNAP_PIXELS = 0.3
_FLAT_MM = 0.25


@dataclass(frozen=True)
class Turn:
    """A transpose and flips, which lose nothing."""

    transpose: bool
    rows: int
    columns: int

    def apply(self, image: NDArray[Any]) -> NDArray[Any]:
        return (image.T if self.transpose else image)[:: self.rows, :: self.columns]


@dataclass(frozen=True, kw_only=True, eq=False)
class Grid:
    """`warps[i]` maps (column, row, 1) of turned frame i to the grid; None if all fit as they are.

    `lift_mm` is how far above its `z_mm` a frame passes over each pixel; None if frames are level.
    `origin_mm` is the x and y of the first pixel.
    """

    shape: tuple[int, int]
    spacing_mm: tuple[float, float]
    origin_mm: tuple[float, float]
    z_mm: Vector
    turn: Turn
    warps: NDArray[np.float64] | None
    lift_mm: NDArray[np.float64] | None


def axial_grid(stack: Stack) -> Grid:
    layout = stack.layout
    if layout.tilt_deg > AXIAL_DEG:
        raise ImagingError("The slices are not axial")
    down, across, (rows, columns) = layout.down_mm, layout.across_mm, layout.shape
    transpose = bool(abs(down[0] * across[1]) > abs(down[1] * across[0]))
    if transpose:
        down, across, rows, columns = across, down, columns, rows
    turn = Turn(transpose, 1 if down[1] > 0 else -1, 1 if across[0] > 0 else -1)
    origins = np.array([frame.origin_mm for frame in stack.frames])
    origins += (turn.rows < 0) * (rows - 1) * down + (turn.columns < 0) * (columns - 1) * across

    # From here on, pairs are (x, y).
    steps = np.column_stack([turn.columns * across[:2], turn.rows * down[:2]])
    spacing = np.hypot(*steps)
    last = np.array([columns - 1, rows - 1])
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * last
    reach = corners @ steps.T
    origin, size, warps = np.median(origins[:, :2], axis=0), last + 1, None
    misfit = np.abs(reach / spacing - corners).max()
    drift = np.abs((origins[:, :2] - origin) / spacing).max()
    if max(misfit, drift) > _SNAP_PIXELS:
        origin = origins[:, :2].min(axis=0) + reach.min(axis=0)
        extent = (origins[:, :2].max(axis=0) + reach.max(axis=0) - origin) / spacing
        if extent.max() > 2 * MAX_MATRIX:
            raise ImagingError("The slices lie too far to the side of each other to form a volume")
        size = np.ceil(extent - _SNAP_PIXELS).astype(int) + 1
        warps = np.empty((len(origins), 2, 3))
        warps[:, :, :2] = steps / spacing[:, None]
        warps[:, :, 2] = (origins[:, :2] - origin) / spacing

    slope = -layout.normal[:2] / layout.normal[2]
    half = (size - 1) / 2 * spacing
    z_mm = origins[:, 2] + (origin + half - origins[:, :2]) @ slope
    z_mm.flags.writeable = False
    lift_mm = None
    if np.abs(slope) @ half > _FLAT_MM:
        x, y = (np.linspace(-half[i], half[i], size[i]) * slope[i] for i in (0, 1))
        lift_mm = y[:, None] + x
    return Grid(
        shape=(int(size[1]), int(size[0])),
        spacing_mm=(float(spacing[1]), float(spacing[0])),
        origin_mm=(float(origin[0]), float(origin[1])),
        z_mm=z_mm,
        turn=turn,
        warps=warps,
        lift_mm=lift_mm,
    )
