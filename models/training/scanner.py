"""What a scanner adds to a body: table, clutter, blur, noise and a limited field of view."""

import cv2
import numpy as np

from models.regions import AIR_HU, Image, Mask
from models.training.brush import Brush, blur, depth, mix


def surroundings(body: Mask, brush: Brush) -> Image:
    """Air with a table, and sometimes a cushion, blanket, cables or a calibration bar."""
    image = np.full(body.shape, AIR_HU, np.float32)
    if not body.any():
        return image
    prone = brush.chance(0.07)
    rows = np.flatnonzero(body.any(1))
    behind = rows[0] - brush.rows if prone else brush.rows - rows[-1]
    across = brush.columns - body.shape[1] / 2 - brush.between(-20, 20)
    below = behind + across**2 * brush.between(0, 0.0022) - brush.between(0, 12)
    within = np.abs(across) < brush.between(110, 175)
    if brush.chance(0.5):
        image = mix(image, brush.between(-980, -700), (below > -14) & (below < 0) & within)
    if brush.chance(0.92):
        thickness = brush.between(6, 34) - across**2 * brush.between(0, 0.001)
        image = mix(image, brush.between(-980, -750), (below > 0) & (below < thickness) & within)
        for offset in (0, thickness, brush.between(-8, 45)):
            shell = np.clip(brush.between(0.7, 2.4) - np.abs(below - offset), 0, 1) * within
            image = mix(image, brush.between(-400, 500), shell)
    if brush.chance(0.12):  # a gel pad or calibration bar
        pad = (
            (below > -3)
            & (below < brush.between(3, 18))
            & (np.abs(across) < brush.between(30, 130))
        )
        image = mix(image, brush.between(-120, 200), pad)
    away = depth(~body)
    if brush.chance(0.5):
        cloth = np.clip(1 - np.abs(away - brush.between(1, 9) + brush.field(8) * 3), 0, 1)
        image = mix(image, brush.between(-850, -150), cloth * brush.blobs(16, -0.3))
    if brush.chance(0.35):
        for at in brush.points((away > 1) & (away < 9), 3):
            radii = (brush.between(1, 7), brush.between(1, 3.5))
            brush.ellipse(image, at, radii, [brush.between(-100, 1500)])
    return image


def degrade(image: Image, brush: Brush, most_blur: float) -> Image:
    """Blur, shade and add noise, from a routine dose down to a low-dose screening scan."""
    image = blur(image, brush.between(0.3, most_blur))
    noise = brush.field(0.0 if brush.chance(0.5) else 0.6) * float(np.exp(brush.between(0.5, 3.5)))
    if brush.chance(0.2):  # photon starvation runs from side to side
        streaks = cv2.blur(brush.field(0.6), (25, 1)) * brush.blobs(16, 0)
        noise = noise + streaks * brush.between(20, 130)
    shading = brush.field(16) * brush.between(0, 5) + brush.between(-8, 8)
    return np.asarray(image + noise + shading, np.float32)


def field_of_view(brush: Brush) -> Mask:
    """A reconstruction circle that may cut into the body."""
    x = brush.columns - brush.shape[1] / 2 - brush.between(-15, 15)
    y = brush.rows - brush.shape[0] / 2 - brush.between(-15, 15)
    return np.asarray(np.hypot(x, y) < brush.between(88, 135))
