import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.training.observations import Observation, compare, dice, holm, summarise, upper_bound


def observed(truths, estimates, output="x", **interval):
    pairs = enumerate(zip(truths, estimates, strict=True))
    return [Observation(output, "set", str(case), *pair, **interval) for case, pair in pairs]


def test_numbers():
    found = summarise(observed([50.0, 60, 70, 100, 80], [52, 56, 70, 90, None], low=55, high=105))
    assert found == pytest.approx(
        {
            "cases": 5,
            "answered": 4,
            "mae": 4,
            "sd": np.sqrt(56 / 3),
            "iqr": 4,
            "bias": -3,
            "worst": 10,
            "mrae": (2 / 50 + 4 / 60 + 10 / 100) / 4,
            "r2": 1 - 120 / 1400,
            "interval_coverage": 0.75,
            "outside": 1,
            "outside_rate_bound": 0.7514,
        },
        rel=1e-4,
    )


def test_f1_is_that_of_men_and_ignores_abstentions():
    found = summarise(observed("MMMFFF", ["M", "M", "F", "M", "F", None]))
    assert (found["answered"], found["wrong"], found["f1"]) == (5, 2, pytest.approx(2 / 3))


def test_no_wrong_answer_in_300_bounds_the_rate_at_1_in_100():
    assert upper_bound(0, 300) == pytest.approx(1 - 0.05 ** (1 / 300))


def test_dice():
    assert dice(np.array([True, True, False]), np.array([True, False, False])) == 2 / 3
    assert dice(np.zeros(3, bool), np.zeros(3, bool)) is None


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_lies_between_no_correction_and_bonferronis(p):
    assert all(a <= b <= min(1, a * len(p)) for a, b in zip(p, holm(p), strict=True))


def test_paired_tests_are_exact_on_small_samples():
    truth = [float(kg) for kg in range(60, 68)]
    first = observed(truth, truth, "kg") + observed("MMMMMMFF", "MMMMMMFF", "sex")
    worse = [kg + error for error, kg in enumerate(truth, 1)]
    second = observed(truth, worse, "kg") + observed("MMMMMMFF", [*"FFFFFM", "F", None], "sex")
    kg, sex = compare(first, second)
    assert (kg.test, kg.cases, kg.mean_loss_difference) == ("wilcoxon", 8, -4.5)
    assert (kg.p, kg.holm_p) == pytest.approx((2 / 2**8, 4 / 2**8))
    assert (sex.test, sex.cases, sex.p) == ("mcnemar", 7, pytest.approx(2 / 2**5))
    assert [one.p for one in compare(first, first)] == [1, 1]
