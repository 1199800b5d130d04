"""Shapes in millimetres on one axial slice: x to the patient's left, y to the back."""

import cv2
import numpy as np

from models.regions import AIR_HU, Image, Values

PIXEL_MM = 1.0
SHAPE = (352, 416)
# Coordinates carry four fractional bits, so that edges move smoothly from slice to slice.
_SHIFT = 4
_AROUND = np.linspace(-np.pi, np.pi, 96, endpoint=False)


def oval(angles: Values, radii: tuple[float, float], squareness: float = 2.0) -> Values:
    """Points of a superellipse about the origin. Angle 0 is at the back, and pi/2 at the left."""
    unit = np.column_stack([np.sin(angles), np.cos(angles)])
    reach = (np.abs(unit) ** squareness).sum(axis=1, keepdims=True) ** (-1 / squareness)
    return np.asarray(unit * reach * radii)


def _fixed(points: Values) -> Values:
    pixels = np.asarray(points) / PIXEL_MM + np.array(SHAPE[::-1]) / 2
    return np.asarray(np.rint(pixels * 2**_SHIFT), np.int32)


class Slice:
    """Later shapes cover earlier ones."""

    def __init__(self) -> None:
        self.hu: Image = np.full(SHAPE, AIR_HU, np.float32)

    def blob(
        self,
        hu: float,
        at: tuple[float, float],
        radii: tuple[float, float],
        turn_deg: float = 0.0,
        squareness: float = 2.0,
    ) -> None:
        if min(radii) > 0:
            cosine, sine = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
            points = oval(_AROUND, radii, squareness) @ [[cosine, sine], [-sine, cosine]] + at
            cv2.fillPoly(self.hu, [_fixed(points)], (hu,), shift=_SHIFT)

    def stroke(
        self, hu: float, points: Values | list[tuple[float, float]], width_mm: float
    ) -> None:
        width = max(round(width_mm / PIXEL_MM), 1)
        cv2.polylines(self.hu, [_fixed(np.array(points))], False, (hu,), width, shift=_SHIFT)

    def bone(self, points: Values | list[tuple[float, float]], width_mm: float) -> None:
        """A stroke of marrow inside its cortex."""
        self.stroke(700, points, width_mm)
        if width_mm > 5:
            self.stroke(220, points, width_mm - 4)
