"""The reasoning on top of the networks, given outputs whose right answer is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.builtin.levels import name_levels
from models.builtin.position import fit_positions
from models.builtin.spine import STEP_MM, Spine
from models.vertebrae import NAMES, POSITION_MM, POSITIONS_MM, coverage


def levels_of(scale=1.0, table_mm=0.0, error_mm=0.0, last_rib="T12", noise=0.0, gap=(0, 0)):
    z_mm = np.arange(-70 * scale, 200 * scale, STEP_MM)
    count = np.interp(z_mm / scale, POSITIONS_MM, range(len(NAMES)))
    ribs = np.where(count > NAMES.index(last_rib) - 0.5, 4.0, -4.0)
    outputs = np.array([np.cos(2 * np.pi * count), np.sin(2 * np.pi * count), ribs, ribs])
    outputs += np.random.default_rng(0).normal(0, noise, outputs.shape)
    read_mm = z_mm[::6] / scale + error_mm
    positions = fit_positions(z_mm[::6] + table_mm, read_mm, np.full(len(read_mm), 10.0))
    spine = Spine(z_mm + table_mm, np.empty(0), (z_mm <= gap[0]) | (z_mm >= gap[1]))
    return name_levels(spine, outputs, positions)


@settings(max_examples=25)
@given(st.floats(0.85, 1.15), st.floats(-2000, 2000), st.floats(-12, 12))
def test_levels_are_found_in_any_spine_anywhere_on_the_table(scale, table_mm, error_mm):
    found = levels_of(scale, table_mm, error_mm, noise=0.2)
    for name in ("T12", "L3", "L4"):
        assert found.z_mm[name] == pytest.approx(POSITION_MM[name] * scale + table_mm, abs=2.5)
    assert found.confidence > 0.9


def test_the_ribs_decide_when_the_position_lies_between_two_names():
    found = levels_of(error_mm=18)
    assert found.z_mm["L3"] == pytest.approx(0, abs=1)


def test_cues_that_disagree_lower_the_confidence():
    assert levels_of(last_rib="T11").confidence < 0.8 < 0.99 < levels_of().confidence


@pytest.mark.parametrize(
    ("gap", "named", "unnamed"),
    [((150, 190), "L3", "T8"), ((55, 90), "L3", "T12"), ((-20, 15), "T12", "L4")],
)
def test_nothing_is_counted_across_a_gap(gap, named, unnamed):
    found = levels_of(gap=gap)
    assert found.z_mm[named] == pytest.approx(POSITION_MM[named], abs=1)
    assert unnamed not in found.z_mm
    assert "gap" in found.doubt


def test_without_ribs_in_view_a_position_between_two_names_is_uncertain():
    assert levels_of(gap=(50, 190), error_mm=17).confidence < 0.7
    assert levels_of(gap=(50, 190)).confidence > 0.96


def test_a_few_wild_slices_do_not_move_the_position():
    z_mm = np.arange(0.0, 300, 12)
    read_mm = z_mm - 100
    read_mm[[3, 11, 12]] += 250
    found = fit_positions(z_mm, read_mm, np.full(len(z_mm), 10.0))
    assert found.position_mm == pytest.approx(z_mm - 100, abs=2)
    assert found.z_at(np.array([-150.0])) == pytest.approx(-50, abs=2)


def test_coverage_stops_at_the_ends_of_the_spine():
    assert coverage(-300, 125) == ("T11", "L5")
    assert coverage(70, 600) == ("C1", "L1")
