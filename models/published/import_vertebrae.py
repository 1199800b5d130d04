"""Convert one of TotalSegmentator's 3D nnU-Net folders that labels the vertebrae."""

from pathlib import Path

from models.published import nnunet_folder
from models.published.description import VertebraeDescription
from models.published.errors import ModelError, reading
from models.published.releases import RELEASES
from models.vertebrae import NAMES

_NEEDED = ("T12", "L3", "L4")
# As TotalSegmentator runs its `total` task: no mirroring, and tiles that overlap by a fifth.
_TILE_STEP = 0.8


def convert(folder: Path, staged: Path) -> VertebraeDescription:
    trained = nnunet_folder.convert(folder, staged, dimensions=3, mirror=False)
    names = (label.removeprefix("vertebrae_") for label in trained.labels)
    labels = tuple(name if name in NAMES else None for name in names)
    if missing := [f"vertebrae_{name}" for name in _NEEDED if name not in labels]:
        raise ModelError(f"{folder} has no label {', '.join(missing)}")
    if max(trained.spacing_mm) > 1.001 * min(trained.spacing_mm):
        raise ModelError(f"{folder}: the unequal spacing {trained.spacing_mm} is not implemented")
    known = {one.partition("_")[0]: name for name, one in RELEASES.items()}
    number = trained.dataset.partition("_")[0]
    released = known.get(number) if "TotalSegmentator" in trained.dataset else None
    with reading(trained.plans_file):
        return VertebraeDescription(
            kind="vertebrae",
            name=f"totalsegmentator-{released}" if released else trained.name,
            licence="Apache-2.0" if released else trained.licence,
            intensity=trained.intensity,
            patch=trained.patch,
            tile_step=_TILE_STEP,
            spacing_mm=trained.spacing_mm[0],
            axes=trained.axes,
            labels=labels,
        )
