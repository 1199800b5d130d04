"""Compare every eligible series in these folders with what SimpleITK reads from its files.

python -m tests.imaging.compare FOLDER...
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import SimpleITK

from service.analysis.selection import select
from service.analysis.settings import SelectionRules
from service.imaging.files import find_files, read_instances
from service.imaging.volume import Volume


def agrees_with_simpleitk(stack):
    """Whether positions agree within 0.02 pixels, and values within 0.01. Not for tilted CT."""
    files = list(dict.fromkeys(str(frame.instance.path) for frame in stack.frames))
    image = SimpleITK.ReadImage(files if len(files) > 1 else files[0], SimpleITK.sitkFloat32)
    if stack.modality == "CT":
        return _volume_agrees(Volume(stack), SimpleITK.DICOMOrient(image, "LPS"))
    theirs, affine = SimpleITK.GetArrayViewFromImage(image), stack.affine()
    for index, ours in enumerate(stack.load()):
        at = _index_of(image, (affine @ (index, 200, 100, 1))[:3])
        if np.abs(at - (100, 200, round(at[2]))).max() > 0.02:
            return False
        if np.abs(ours - theirs[round(at[2])]).max() > 0.01:
            return False
    return True


def _volume_agrees(volume, image):
    theirs = SimpleITK.GetArrayViewFromImage(image)
    x, y = np.add(volume.origin_mm, np.multiply(volume.spacing_mm[::-1], (100, 200)))
    for index, z in enumerate(volume.z_mm):
        # SimpleITK spreads slices evenly over a gap.
        misplaced = np.abs(_index_of(image, (x, y, z)) - (100, 200, index))[
            : 2 if volume.gaps else 3
        ]
        difference = np.abs(volume.slice(index) - theirs[index].clip(-1024))
        if misplaced.max() > 0.02 or (difference[volume.measured(index)] > 0.01).any():
            return False
    return True


def _index_of(image, point):
    return np.array(image.TransformPhysicalPointToContinuousIndex([float(mm) for mm in point]))


def main(folders):
    outcomes = Counter()
    for folder in folders:
        selection = select(read_instances(find_files([folder]))[0], SelectionRules())
        outcomes.update(skipped.reason for skipped in selection.skipped)
        for stack in selection.eligible:
            verdict = "agrees" if agrees_with_simpleitk(stack) else "differs"
            outcomes[f"{stack.modality} {verdict}"] += 1
    for outcome, count in outcomes.most_common():
        print(count, outcome)


if __name__ == "__main__":
    main(map(Path, sys.argv[1:]))
