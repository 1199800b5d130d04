"""Paint a synthetic CT slice from a map of body regions.

SAROS publishes its labels openly but not all of its CT, so the tissue network learns from these
paintings. They favour what is hard: organs that touch the abdominal wall with no fat between,
oral contrast, gas, fatty back muscles, and discs as dark as soft tissue.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from models.regions import AIR_HU, Image, Labels, Mask, Region
from models.training.brush import Brush, depth, mix
from models.training.saros import GLAND, HEART, IMPLANT


@dataclass(frozen=True)
class Palette:
    """One patient's HU values."""

    fat: float
    muscle: float
    blood: float
    organ: float

    @classmethod
    def random(cls, brush: Brush) -> "Palette":
        enhanced = brush.chance(0.55)
        muscle = brush.between(28, 62) + 8 * enhanced
        return cls(
            fat=brush.between(-85, -45) if brush.chance(0.15) else brush.between(-120, -85),
            muscle=muscle,
            blood=brush.between(100, 400) if enhanced else brush.between(30, 55),
            organ=brush.between(60, 150) if enhanced else muscle + brush.between(-15, 15),
        )


def paint(codes: Labels, brush: Brush, lean: float, viscera: Image | None = None) -> Image:
    """Paint the body. `lean` runs from 0 to 1; `viscera` is real texture for the abdomen."""
    palette = Palette.random(brush)
    body = codes > 0
    bone = codes == Region.BONE
    spine = _spine(codes)
    image = np.full(codes.shape, AIR_HU, np.float32)

    def fill(mask: Mask, values: Image) -> None:
        np.copyto(image, values, where=mask)

    fill(body, _subcutaneous(codes, brush, palette))
    fill(codes == Region.MUSCLE, _muscle(codes, brush, palette, spine, lean))
    fill(bone, _bone(bone, brush, spine))
    fill(codes == Region.CANAL, mix(brush.field(2) * 10 + 22, palette.fat, brush.blobs(2, 1.3)))
    if (abdomen := codes == Region.ABDOMEN).any():
        fill(abdomen, _abdomen(abdomen, brush, palette, spine, lean, viscera))
    if (lung := codes == Region.LUNG).any():
        fill(lung, _lung(lung, brush, palette))
    if (middle := (codes == Region.MEDIASTINUM) | (codes == HEART)).any():
        fill(middle, _mediastinum(codes, brush, palette))
    image[codes == Region.BRAIN] = brush.between(25, 42)
    image[codes == GLAND] = brush.between(0, 130)
    image[codes == IMPLANT] = brush.between(0, 130)
    return image


def _spine(codes: Labels) -> tuple[float, float] | None:
    rows, columns = np.nonzero(codes == Region.CANAL)
    return (float(columns.mean()), float(rows.mean())) if len(rows) else None


def _near(brush: Brush, x: float, y: float, radius: float) -> Image:
    distance = np.hypot(brush.columns - x, brush.rows - y)
    return np.asarray(np.clip(1 - distance / radius, 0, 1), np.float32)


def _subcutaneous(codes: Labels, brush: Brush, palette: Palette) -> Image:
    below_skin = depth(codes > 0)
    image = palette.fat + brush.field(8) * 4
    image = mix(image, 30, brush.blobs(1, brush.between(2.0, 3.0)))
    image = mix(image, 10, brush.streaks(8, 1) * brush.blobs(8, 0) * brush.between(0, 0.7))
    fascia = np.abs(below_skin - brush.between(4, 14) + brush.field(16) * 2) < 0.6
    image = mix(image, 0, fascia * brush.blobs(8, -0.3) * brush.between(0, 0.6))
    if brush.chance(0.25):  # oedema
        image = mix(image, 10, brush.blobs(16, 0.6) * brush.blobs(1, -0.5) * brush.between(0.3, 1))
    if (codes == Region.LUNG).any() and brush.chance(0.6):  # breast tissue
        front = brush.rows < np.flatnonzero((codes == Region.LUNG).any(1))[0] + 25
        apart = depth(codes <= Region.SUBCUTANEOUS) > brush.between(1.5, 6)
        glands = brush.blobs(2, brush.between(-1.2, 0.8)) * brush.blobs(16, -0.5)
        image = mix(image, 30, glands * (front & apart & (below_skin > brush.between(2, 6))))
    skin = np.clip(brush.between(1.5, 2.9) + brush.field(16) * 0.3 - below_skin, 0, 1)
    return mix(image, brush.between(-10, 80), skin)


def _muscle(
    codes: Labels, brush: Brush, palette: Palette, spine: tuple[float, float] | None, lean: float
) -> Image:
    fatty = brush.between(0, 1) ** (1 + 1.5 * lean)
    image = palette.muscle + brush.field(8) * brush.between(1, 7) + brush.field(1) * 10 * fatty
    fat = brush.streaks(8, 0.8 + 1.6 * fatty) * brush.blobs(8, 0.5 - 1.5 * fatty)
    fat += brush.blobs(2, 2.6 - 1.5 * fatty) * 0.8
    # The fat planes between the layers of the body wall follow the cavity.
    outside = depth((codes != Region.ABDOMEN) & (codes != Region.LUNG))
    for offset in (brush.between(2.5, 5), brush.between(6, 12)):
        plane = np.clip(0.6 + fatty - np.abs(outside - offset + brush.field(16)), 0, 1)
        fat += plane * brush.blobs(16, brush.between(-1, 1)) * brush.between(0.3, 1)
    if spine:
        back = _near(brush, spine[0], spine[1] + 16, brush.between(25, 55))
        fat += np.clip(brush.field(1) * 0.4 + brush.field(2) * 0.5 + back * 3 * fatty - 1.1, 0, 1)
    beside_bone = depth(codes != Region.BONE) < 1.5 + 3 * fatty
    fat += beside_bone * brush.blobs(4, 1.2 - 1.4 * fatty)
    image = mix(image, palette.fat, np.clip(fat, 0, 1))
    return mix(image, palette.blood, brush.blobs(2, 2.9))


def _bone(bone: Mask, brush: Brush, spine: tuple[float, float] | None) -> Image:
    inside = depth(bone)
    marrow = brush.between(40, 280) + brush.field(1) * 25 + brush.field(4) * 25
    cortex = brush.between(350, 1000) * (1 + 0.25 * brush.field(4))
    shell = np.clip(brush.between(1.7, 3.2) + 0.5 * brush.field(4) - inside, 0, 1)
    image = mix(marrow, cortex, shell)
    if spine:
        x, y = spine
        body = np.clip(_near(brush, x, y - 18, 24) * 5, 0, 1) * (brush.rows < y - 3)
        image = mix(image, marrow, body * brush.between(0, 0.75))
        if brush.chance(0.3):  # the slice runs through a disc
            disc = brush.between(55, 115) + brush.field(4) * 10
            image = mix(image, disc, body * brush.blobs(8, brush.between(-2.5, -0.3)))
        if brush.chance(0.7):  # rib cartilage
            cartilage = brush.between(70, 170) + brush.blobs(1, 1.2) * 250
            image = mix(image, cartilage, (brush.rows < y - 62) * brush.blobs(16, -1))
    return image


def _abdomen(
    cavity: Mask,
    brush: Brush,
    palette: Palette,
    spine: tuple[float, float] | None,
    lean: float,
    viscera: Image | None,
) -> Image:
    inside = depth(cavity)
    image = _organs(cavity, brush, palette, spine, lean)
    if viscera is not None:
        image = np.where(np.isnan(viscera), image, viscera)
    if brush.chance(0.15):  # a distended stomach or colon
        for at in brush.points(cavity & (inside < 25), 2):
            radius = brush.between(10, 28)
            brush.ellipse(image, at, (radius * brush.between(1, 1.8), radius), [-100, AIR_HU])
    # Organs lie against the wall in places; elsewhere a rim of fat keeps them off it.
    rim = brush.between(-1, 4.5) - 2.5 * lean + brush.field(16) * brush.between(0.5, 2.5)
    image = mix(image, palette.fat, np.clip(rim + 1 - inside, 0, 1))
    if brush.chance(0.1):  # ascites
        image = mix(
            image, brush.between(0, 25), (image < -20) * (image > -200) * brush.blobs(16, -1)
        )
    return image


def _organs(
    cavity: Mask, brush: Brush, palette: Palette, spine: tuple[float, float] | None, lean: float
) -> Image:
    image = mix(palette.fat + brush.field(4) * 6, palette.blood, brush.blobs(1, 2.0) * 0.7)
    oral = brush.between(150, 900) if brush.chance(0.4) else None
    gassy = brush.between(0, 0.6)
    crowd = cavity.sum() / 260 * brush.between(0.3, 1.0) * (0.6 + 2.2 * lean)
    for at in brush.points(cavity, int(crowd) + 1):
        radius = brush.between(10, 22) if brush.chance(0.1) else brush.between(3.5, 10)
        content = brush.between(0, 50)
        if brush.chance(gassy):
            content = AIR_HU if brush.chance(0.7) else brush.between(-500, -100)
        elif oral and brush.chance(0.6):
            content = oral * brush.between(0.5, 1.2)
        wall = palette.organ + brush.between(-25, 10)
        brush.ellipse(image, at, (radius * brush.between(1, 2), radius), [wall, content])
    image += ((image < -130) & (image > -600)) * brush.field(1) * 220  # stool
    for at in brush.points(cavity, int(brush.rng.integers(0, 4))):  # liver, spleen, bladder
        radius = brush.between(14, 62)
        value = palette.organ + brush.between(-25, 25)
        layers = [palette.fat, value] if brush.chance(0.6) else [value]
        brush.ellipse(image, at, (radius * brush.between(1, 1.6), radius), layers)
    if spine:
        x, y = spine
        for side in (-1, 1):
            if brush.chance(0.55):  # kidney
                at = (int(x + side * brush.between(36, 54)), int(y - brush.between(0, 26)))
                cortex = 32 if palette.blood < 60 else brush.between(120, 240)
                layers = [palette.fat, cortex, cortex, cortex * brush.between(0.5, 1)]
                brush.ellipse(image, at, (brush.between(17, 24), brush.between(14, 19)), layers)
                brush.ellipse(image, (at[0] - side * 5, at[1] - 4), (7, 4), [palette.fat * 0.7])
            at = (int(x + side * brush.between(4, 15)), int(y - brush.between(33, 42)))
            vessel = palette.blood * (1 if side > 0 else brush.between(0.4, 1))
            radius = brush.between(5, 9)
            brush.ellipse(image, at, (radius * brush.between(1, 1.3), radius), [vessel])
    image = mix(image, palette.blood, brush.blobs(2, 2.3) * (image > 0) * 0.6)
    shift_x, shift_y = (brush.field(8) * 2.5 for _ in range(2))
    warped = cv2.remap(
        image,
        brush.columns + shift_x,
        brush.rows + shift_y,
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REFLECT,
    )
    return np.asarray(warped + brush.field(4) * 6, np.float32)


def _lung(lung: Mask, brush: Brush, palette: Palette) -> Image:
    image = brush.between(-920, -640) + brush.field(8) * 30 + brush.field(1) * 25
    image = mix(image, palette.blood, brush.blobs(1, 1.9) * 0.7)
    image = mix(image, palette.blood, brush.blobs(2, 2.1) * (depth(lung) > 7))
    if brush.chance(0.25):  # tumour or collapse
        image = mix(image, brush.between(10, 70), brush.blobs(16, brush.between(0.6, 2)))
    if brush.chance(0.15):  # effusion
        back = np.flatnonzero(lung.any(1))[-1] - brush.between(5, 35)
        level = np.clip(brush.rows - back + brush.field(16) * 6, 0, 1)
        image = mix(image, brush.between(0, 25), level)
    return mix(image, palette.muscle * 0.5, np.clip(brush.between(0.6, 2) - depth(lung), 0, 1))


def _mediastinum(codes: Labels, brush: Brush, palette: Palette) -> Image:
    middle = codes == Region.MEDIASTINUM
    image = mix(palette.fat + brush.field(2) * 10, 40, brush.blobs(4, brush.between(-1, 1)))
    for at in brush.points(depth(middle) > 3, 6):
        radius = brush.between(4, 12)
        value = AIR_HU if brush.chance(0.2) else palette.blood
        brush.ellipse(image, at, (radius * brush.between(1, 1.4), radius), [40, value])
    heart = depth(codes == HEART) - brush.between(0, 4) + brush.field(8) * 2.5
    chambers = mix(np.full_like(image, palette.organ * 0.8), palette.blood, brush.blobs(8, -0.4))
    return mix(image, chambers, np.clip(heart, 0, 1) * (codes == HEART))
