from dataclasses import replace

import numpy as np

from dicom_sr import Composition, RangeMeasures, SliceMeasures
from models.scan import ArrayScan
from service.audit.extent import Extent, extent_of
from tests.audit.stand_in import MODEL


def test_the_body_is_measured_at_l3_and_over_unevenly_spaced_slices():
    """Slice n holds n + 1 rows of body, each of 10 cm2. The rest is just too thin to count."""
    hu = np.full((5, 8, 10), -500, np.int16)
    for number, image in enumerate(hu):
        image[: number + 1] = -499
    scan = ArrayScan(hu, np.array([-20.0, 0, 10, 30, 40]), (20.0, 5.0))
    nothing = Composition(tissue_model=MODEL, level_model=MODEL)
    at_l3 = replace(nothing, l3=SliceMeasures(z_mm=10.0))
    both = replace(at_l3, t12_l4=RangeMeasures(l4_z_mm=0.0, t12_z_mm=30.0))

    assert extent_of(scan, nothing) == Extent()
    assert extent_of(scan, at_l3) == Extent(30.0)
    assert extent_of(scan, both) == Extent(30.0, 20 * 1.0 + 30 * 1.5 + 40 * 2.0, 45.0)
