"""Sizes and angles past which input is refused, from the header alone."""

# Past this angle a plane is nearer to coronal or sagittal than to axial.
AXIAL_DEG = 45.0
MAX_MATRIX = 2048
MAX_SERIES_FRAMES = 20_000
MAX_STUDY_FRAMES = 50_000
# A deflated file has no random access, so it is held in memory whole.
MAX_INFLATED_BYTES = 512 * 2**20
# An MR stack loaded as one array, or the frames that one true axial plane cuts through.
MAX_LOADED_BYTES = 2 * 2**30
