import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st

from models.composition import areas, volumes
from models.regions import Region, TissueLabel, tissues
from models.training.tables import read_rows

COLUMNS = dict(zip(TissueLabel, ("muscle", "sfat", "vfat", "mfat"), strict=True))


def test_the_second_papers_masks_give_its_published_numbers(data):
    folder = data / "duke-example"
    image = SimpleITK.ReadImage(folder / "example_segmentation.nii.gz")
    labels = SimpleITK.GetArrayFromImage(image).astype(np.uint8)
    column_mm, row_mm, step_mm = image.GetSpacing()

    def largest(name):
        mask = SimpleITK.ReadImage(folder / f"vertebrae_{name}.nii.gz")
        return SimpleITK.GetArrayFromImage(mask).sum((1, 2)).argmax()

    def at(index):
        return areas(labels[index], np.zeros(labels.shape[1:], np.float32), (row_mm, column_mm))

    low, high = sorted([largest("L4"), largest("T12")])
    span = np.arange(low, high + 1)
    l3, t12_l4 = at(largest("L3")), volumes([at(index) for index in span], span * step_mm)
    (flat,), (solid,) = (read_rows(folder / f"body_composition_{n}d.csv") for n in (2, 3))
    for tissue, name in COLUMNS.items():
        assert l3[tissue] * 100 == pytest.approx(float(flat[f"{name}_area_mm2"]), rel=1e-3)
        assert t12_l4[tissue] * 1000 == pytest.approx(float(solid[f"{name}_volume_mm3"]), rel=1e-3)


@pytest.mark.parametrize(
    ("region", "hu", "label"),
    [
        (Region.MUSCLE, -29, TissueLabel.MUSCLE),
        (Region.MUSCLE, 150, TissueLabel.MUSCLE),
        (Region.MUSCLE, 151, 0),
        (Region.MUSCLE, -30, TissueLabel.MUSCULAR_FAT),
        (Region.MUSCLE, -29.4, TissueLabel.MUSCLE),
        (Region.SUBCUTANEOUS, -190, TissueLabel.SAT),
        (Region.SUBCUTANEOUS, -191, 0),
        (Region.SUBCUTANEOUS, 20, 0),
        (Region.ABDOMEN, -100, TissueLabel.VAT),
        (Region.ABDOMEN, 40, 0),
        (Region.ARM, -100, 0),
        (Region.ARM, 40, 0),
    ],
)
def test_a_tissue_is_a_region_and_a_range(region, hu, label):
    assert tissues(np.uint8([[region]]), np.float32([[hu]])) == label


@given(st.lists(st.floats(0.5, 10), min_size=1, max_size=30))
def test_a_cylinders_volume_follows_the_true_slice_positions(steps_mm):
    z_mm = np.cumsum([0, *steps_mm])
    disc = areas(np.ones((10, 10), np.uint8), np.full((10, 10), 40, np.float32), (2, 0.5))
    found = volumes([disc] * len(z_mm), z_mm)
    length_mm = z_mm[-1] + (steps_mm[0] + steps_mm[-1]) / 2
    assert found[TissueLabel.MUSCLE] == pytest.approx(length_mm / 10)
    assert found.density_hu(TissueLabel.MUSCLE) == pytest.approx(40)
    assert found.density_hu(TissueLabel.VAT) is None


def test_muscular_fat_counted_with_muscle_lowers_its_density():
    found = areas(np.uint8([[1, 1, 1, 4]]), np.float32([[50, 50, 50, -70]]), (10, 10))
    joined = found.with_muscular_fat_in(TissueLabel.MUSCLE)
    assert (found[TissueLabel.MUSCLE], found.density_hu(TissueLabel.MUSCLE)) == (3, 50)
    assert (joined[TissueLabel.MUSCLE], joined.density_hu(TissueLabel.MUSCLE)) == (4, 20)
    assert joined[TissueLabel.MUSCULAR_FAT] == 1
