"""Header values against given estimates."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dicom_sr import SliceMeasures
from models.estimates import Estimate
from service.analysis.body_size import body_size
from service.analysis.checks import run_checks
from service.analysis.cut_offs import CutOffs, compare
from service.imaging.header import Header
from service.imaging.kernels import Vendor

ESTIMATES = {
    "weight": Estimate(80.0, 64.0, 100.0),
    "sex": Estimate("M", confidence=0.99),
    "kernel": Estimate("soft", confidence=0.99),
    "contrast": Estimate("absent"),
}
SHARP = {"kernel": "B70f", "kernel_class": "sharp", "vendor": Vendor.SIEMENS}


@pytest.mark.parametrize(
    ("header", "name", "verdict", "reason"),
    [
        ({"weight": 64.0}, "weight", "plausible", "Agrees"),
        ({"weight": 176.0}, "weight", "implausible", "pounds"),
        ({"weight": 80000.0}, "weight", "implausible", "grams"),
        ({"weight": 800.0}, "weight", "implausible", "decimal point"),
        ({"weight": 1.8, "size": 80.0}, "weight", "implausible", "swapped"),
        ({"weight": 180.0, "size": 80.0}, "weight", "implausible", "swapped"),
        ({"weight": 45.0}, "weight", "implausible", "Below"),
        ({}, "weight", "missing", "Absent"),
        ({"weight": 176.0, "age_years": 12.0}, "weight", "not_assessed", "under 16"),
        ({"size": 180.0}, "height", "implausible", "centimetres"),
        ({"size": 70.0}, "height", "implausible", "inches"),
        ({"size": 1.8}, "height", "not_assessed", "human range"),
        ({"sex": "F"}, "sex", "implausible", "please review"),
        ({"sex": "O"}, "sex", "not_assessed", "Only M and F"),
        (SHARP, "kernel", "implausible", "sharp kernel"),
        (SHARP | {"kernel": "B50f"}, "kernel", "not_assessed", "too near"),
        (SHARP | {"vendor": Vendor.PHILIPS}, "kernel", "not_assessed", "validated"),
        ({"kernel": "XYZ"}, "kernel", "not_assessed", "unknown"),
        ({"contrast_agent": True}, "contrast", "not_assessed", "before the injection"),
    ],
)
def test_verdicts(header, name, verdict, reason):
    check = run_checks("CT", Header(**header), ESTIMATES)[name]
    assert check.verdict == verdict
    assert reason in check.reason


@given(st.floats(0.01, 1e6))
def test_a_weight_is_flagged_exactly_outside_the_reported_interval(kg):
    check = run_checks("CT", Header(weight=kg), {"weight": Estimate(80.0, 63.4, 100.7)})["weight"]
    assert (check.verdict == "plausible") == (check.low <= kg <= check.high)


def test_an_estimate_in_doubt_raises_no_flag():
    check = run_checks("CT", Header(sex="F"), {"sex": Estimate("M", doubt="Unsure")})["sex"]
    assert (check.verdict, check.reason) == ("not_assessed", "Unsure")


def test_bmi_uses_the_estimate_when_the_header_is_flagged():
    header = Header(weight=176.0, size=2.0)
    size = body_size(run_checks("CT", header, ESTIMATES)["weight"], header)
    assert (size.bmi_kg_m2, size.bsa_m2, size.weight_source) == (20, 2.11, "estimate")


def test_a_density_cut_off_applies_only_without_contrast():
    l3 = SliceMeasures(z_mm=0, smi_cm2_m2=40, muscle_density_hu=36)
    smi, density = compare(l3, CutOffs.DERSTINE_2018, "M", unenhanced=True)
    assert smi.startswith("SMI is below")
    assert density.startswith("Muscle density is below")
    smi, density = compare(l3, CutOffs.DERSTINE_2018, "F", unenhanced=False)
    assert smi.startswith("SMI is not below")
    assert "only for scans seen to be unenhanced" in density
