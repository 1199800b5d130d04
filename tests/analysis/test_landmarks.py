from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.builtin.levels import Levels
from models.builtin.position import Positions
from service.analysis.landmarks import end_slices, find_landmarks


@given(st.sampled_from([0.6, 1.25, 3.0, 5.0, 6.0]), st.floats(10, 30), st.floats(140, 190))
def test_a_range_is_within_half_a_slice_of_its_true_length(step_mm, low_mm, high_mm):
    z_mm = np.arange(0, 210, step_mm)
    first, last = end_slices(z_mm, low_mm, high_mm)
    assert z_mm[[first, last]] == pytest.approx([low_mm, high_mm], abs=step_mm + 1e-6)
    true_mm = high_mm - low_mm + min(step_mm, 3)
    assert (last - first + 1) * step_mm == pytest.approx(true_mm, abs=0.55 * step_mm)


@pytest.mark.parametrize("t12", [{}, {"T12": 120.0}])
def test_l3_is_among_the_slices_to_segment_even_where_the_body_position_expects_l4(t12):
    z_mm = np.arange(0, 300, 3.0)
    found = {"L3": 21.0, **t12}
    landmarks = find_landmarks(
        SimpleNamespace(z_mm=z_mm),
        SimpleNamespace(positions=Positions(z_mm, z_mm - 62, misfit=0)),
        SimpleNamespace(levels=lambda *_: Levels(found, dict.fromkeys(found, 1.0), confidence=1)),
    )
    assert landmarks.indices["L3"] == 7
    assert all(index in landmarks.span for index in landmarks.indices.values())
