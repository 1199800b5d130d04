"""A man's trunk, drawn from ovals and strokes. It comes from no scan of any person.

Heights are in mm above the middle of L3.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from models.regions import Image, Values
from models.vertebrae import LAST_RIB, NAMES, POSITION_MM, POSITIONS_MM
from service.demo.drawing import SHAPE, Slice, oval

HEIGHTS_MM = np.arange(-105.0, 196, 2.5)
# His spine, against the average one on which the heights below are given.
_STATURE = 0.92

_FAT, _MUSCLE, _ORGAN, _BLOOD, _LUNG = -105.0, 52.0, 105.0, 170.0, -830.0
# Rim and core, in the body, at the endplate and in the disc.
_VERTEBRA_HU = ((400, 480, 110), (210, 330, 85))
_SQUARENESS = 2.4
_SIDES = (-1, 1)


@dataclass(frozen=True)
class _Frame:
    """One height's proportions. `wall` is the outside of the muscle, `canal_mm` the canal's y."""

    z_mm: float
    skin: tuple[float, float]
    wall: tuple[float, float]
    cavity: tuple[float, float]
    canal_mm: float

    def by_height(self, values: dict[float, float]) -> float:
        return _curve(self.z_mm, values)

    def girth(self, low_mm: float, high_mm: float) -> float:
        """The relative width of an ellipsoid that spans these heights."""
        half_mm = (high_mm - low_mm) / 2
        return float(np.sqrt(max(1 - ((self.z_mm - low_mm - half_mm) / half_mm) ** 2, 0)))


def _curve(z_mm: float, values: dict[float, float]) -> float:
    return float(
        np.interp(z_mm + np.arange(-12, 13, 4), list(values), list(values.values())).mean()
    )


def _frame(z_mm: float) -> _Frame:
    width = _curve(z_mm, {-130: 176, -60: 170, 0: 165, 100: 166, 240: 172})
    depth = _curve(z_mm, {-130: 112, -40: 119, 60: 123, 160: 124, 240: 119})
    fat = _curve(z_mm, {-130: 17, -30: 18, 60: 11, 240: 8})
    wall = _curve(z_mm, {-130: 46, -70: 26, -30: 18, 60: 15, 160: 17, 240: 28})
    return _Frame(
        z_mm,
        skin=(width, depth),
        wall=(width - fat, depth - 0.85 * fat),
        cavity=(width - fat - wall, depth - 0.85 * fat - 13),
        canal_mm=_curve(z_mm, {-130: 76, -95: 56, -50: 46, 0: 52, 100: 73, 180: 80, 240: 80}),
    )


def _organs(frame: _Frame) -> Slice:
    """The cavity's contents, which run beyond its wall."""
    inside, y = Slice(), frame.canal_mm
    inside.hu[:] = _FAT
    loops = np.random.default_rng(3)
    for _ in range(70):
        x, front, z_mm, radius, turn = loops.uniform(
            (-105, -78, -150, 9, 0), (105, -8, 60, 14, 180)
        )
        girth = frame.girth(z_mm - 28, z_mm + 28) * radius
        inside.blob(_ORGAN - 15, (x, front), (1.4 * girth, girth), turn)
        inside.blob(-900 if turn < 35 else 25, (x, front), (1.4 * girth - 4, girth - 4), turn)
    if frame.z_mm > 108:
        inside.blob(_LUNG, (0, frame.by_height({105: 190, 150: 105, 185: 0})), (220, 115))
        inside.blob(_FAT, (8, -15), (frame.by_height({105: 40, 240: 26}), 110))
    liver, spleen, stomach = frame.girth(5, 205), frame.girth(70, 175), frame.girth(65, 185)
    inside.blob(_ORGAN, (-70 + 20 * (frame.z_mm - 100) / 100, -10), (78 * liver, 88 * liver), 25)
    inside.blob(_ORGAN + 10, (96, 42), (24 * spleen, 48 * spleen), 35)
    inside.blob(_ORGAN - 30, (58, -32), (40 * stomach, 32 * stomach), 30)
    inside.blob(15, (58, -32), (40 * stomach - 5, 32 * stomach - 5), 30)
    heart = frame.girth(172, 290)
    inside.blob(_FAT, (22, -38), (72 * heart, 54 * heart), -30)
    inside.blob(_BLOOD - 40, (22, -38), (66 * heart, 48 * heart), -30)
    for side in _SIDES:
        kidney = frame.girth(-12 + 6 * side, 98 + 6 * side)
        at = (side * frame.by_height({0: 78, 100: 62}), y - 12)
        inside.blob(_FAT, at, (33 * kidney, 38 * kidney), side * 35)
        inside.blob(185, at, (25 * kidney, 30 * kidney), side * 35)
        inside.blob(
            -60, (at[0] - side * 8, at[1] - 7), (14 * kidney - 6, 20 * kidney - 6), -side * 45
        )
    fork = frame.by_height({-130: 34, -45: 0})
    aorta = (frame.by_height({0: 7, 240: 20}), y - frame.by_height({-130: 62, 0: 57, 240: 38}))
    for side in _SIDES:
        inside.blob(_BLOOD, (aorta[0] + side * fork, aorta[1]), (7, 7) if fork else (11, 11))
    if -60 < frame.z_mm < 70:
        inside.blob(_ORGAN + 20, (-21, y - 54), (13, 9))
    return inside


def _soft_tissue(frame: _Frame) -> Slice:
    body, cavity, y = Slice(), Slice(), frame.canal_mm
    body.blob(30, (0, 0), frame.skin, squareness=_SQUARENESS)
    body.blob(_FAT, (0, 0), (frame.skin[0] - 2, frame.skin[1] - 2), squareness=_SQUARENESS)
    body.blob(_MUSCLE, (0, 0), frame.wall, squareness=_SQUARENESS)
    cavity.blob(0, (0, 0), frame.cavity, squareness=_SQUARENESS)
    # The back muscles, and lower down the buttocks, take up the back of the cavity.
    back = frame.by_height({-130: 190, -75: 135, -35: 88, 0: 78, 70: 60, 130: 42, 240: 36})
    front_mm = y + frame.by_height({-130: -34, -75: -22, 0: -7, 100: -2})
    cavity.blob(-1000, (0, front_mm + 60), (back, 60), squareness=3)
    np.copyto(body.hu, _organs(frame).hu, where=cavity.hu == 0)

    psoas = frame.by_height({-130: 18, -60: 23, 0: 18, 40: 11, 85: 0})
    for side in _SIDES:
        at = (side * frame.by_height({-130: 66, -60: 49, 0: 39, 85: 25}), y - 24)
        at = (at[0], at[1] - frame.by_height({-130: 62, -60: 12, 0: 0}))
        body.blob(_MUSCLE, at, (0.85 * psoas, 1.1 * psoas))
        body.stroke(-60, [(side * 16, y + 20), (side * 25, y + 33), (side * 22, y + 46)], 1)
        if frame.z_mm < 60:
            body.stroke(
                -50, oval(side * np.linspace(1.2, 2.3, 12), frame.wall, _SQUARENESS) * 0.94, 1
            )
    return body


def _vertebra(body: Slice, frame: _Frame) -> None:
    y, number = frame.canal_mm, float(np.interp(frame.z_mm, POSITIONS_MM, range(len(NAMES))))
    number += min(frame.z_mm - POSITION_MM["L5"], 0) / 36
    # From -0.5 in the disc below, through 0 in the middle of the body, to 0.5 in the disc above.
    phase = number - round(number) if number > -0.6 else 0.1
    radii = (frame.by_height({-70: 26, 0: 23, 100: 20, 240: 15}), frame.by_height({0: 20, 240: 15}))
    radii = (radii[0] + 14 * phase**2, radii[1] + 8 * phase**2)
    at = (0, y - 8 - radii[1])
    body.blob(-70, (0, y), (20, 10))
    rim, core = (np.interp(abs(phase), (0.2, 0.3, 0.38), hu) for hu in _VERTEBRA_HU)
    body.blob(float(rim), at, radii)
    body.blob(float(core), at, (radii[0] - 2, radii[1] - 2))
    # The arch slopes down and back, from the pedicles to the disc below.
    below = (0.32 - phase) % 1
    for side in _SIDES:
        if 0.06 < phase < 0.36:
            body.bone([(side * 14, y - 10), (side * 15, y + 5)], 7)
        if 0.12 < phase < 0.34:
            body.bone(
                [(side * 15, y + 5), (side * (22 if number > LAST_RIB - 0.5 else 40), y + 9)], 4
            )
        if below < 0.55:
            body.bone([(side * 14, y + 5 + 12 * below), (0, y + 11 + 12 * below)], 6)
        else:
            body.bone([(side * 23, y + 8), (side * 19, y + 17)], 10)
    if 0.15 < below < 0.75:
        tip = frame.by_height({-130: 20, -40: 42, 240: 30})
        body.bone([(0, y + 13 + 16 * below), (0, y + tip)], 3)
    body.blob(20, (0, y), (10, 8))


def _ribs(body: Slice, frame: _Frame) -> None:
    """A rib falls as it runs forwards, so a slice cuts each one in a short stretch."""
    radii = (frame.cavity[0] + 4, frame.cavity[1] - 1)
    for count, name in enumerate(NAMES[LAST_RIB : LAST_RIB + 10]):
        angles = np.linspace(0.4, min(1.05 + 0.45 * count, 2.5), 80)
        heights_mm = POSITION_MM[name] + 2 - 55 * (angles - 0.4)
        cut: Values = angles[np.abs(heights_mm - frame.z_mm) < 6]
        for side in _SIDES:
            if abs(POSITION_MM[name] + 5 - frame.z_mm) < 6:
                neck = [(side * 21, frame.canal_mm - 6), (side * 34, frame.canal_mm + 8)]
                body.bone([*neck, (side * 48, frame.canal_mm + 16)], 7)
            if len(cut) > 1:
                body.bone(oval(side * cut, radii, _SQUARENESS), 7)
    if frame.z_mm > 185:
        body.bone([(-9, -radii[1] - 3), (9, -radii[1] - 3)], 9)


def _pelvis(body: Slice, frame: _Frame) -> None:
    y = frame.canal_mm
    if frame.z_mm < -40:
        wing = np.array([(44, 78), (56, 50), (80, 26), (104, 0), (122, -30)], float)
        along = np.linspace(
            frame.by_height({-75: 0, -40: 2}), frame.by_height({-90: 4, -40: 2.5}), 12
        )
        points = np.column_stack([np.interp(along, range(5), axis) for axis in wing.T])
        for side in _SIDES:
            body.bone(points * (side * frame.by_height({-130: 0.95, -60: 1.1}), 1), 14)
    if frame.z_mm < -92:
        body.bone([(-40, y - 14), (0, y - 22), (40, y - 14)], 28)


def draw(z_mm: float) -> Image:
    """One slice in HU, with the blur and noise of a soft kernel."""
    frame = _frame(z_mm / _STATURE)
    body = _soft_tissue(frame)
    _pelvis(body, frame)
    _vertebra(body, frame)
    _ribs(body, frame)
    body.stroke(200, [(x, 150 - x * x / 2200) for x in range(-190, 191, 19)], 2)
    noise = np.random.default_rng(round(10 * z_mm) % 2**16).standard_normal(SHAPE, np.float32)
    return np.asarray(cv2.GaussianBlur(body.hu + 32 * noise, (0, 0), 0.8), np.float32)
