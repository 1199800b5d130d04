"""Real studies with true and with wrong headers, through the whole analysis."""

import pytest

from dicom_sr import Verdict
from service.analysis.settings import AnalysisSettings
from service.analysis.study import examine_study
from tests.dicom_factory import edited, read_series, write_series


def result_of(series, folder, settings=None, **tags):
    files = write_series(edited(series, **tags), folder)
    return examine_study(files, settings or AnalysisSettings())[0].result


def flags(series):
    return {name for name, check in series.checks.items() if check.verdict is Verdict.IMPLAUSIBLE}


@pytest.fixture(scope="module")
def images(data):
    return read_series(data / "series" / "abdomen-ct")


@pytest.fixture(scope="module")
def true(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("true")
    return result_of(images, folder, PatientWeight=105, PatientSize=1.77).series[0]


def test_a_true_header_raises_no_flag(true):
    assert flags(true) == set()
    assert {true.checks[name].verdict for name in ("weight", "sex", "kernel")} == {"plausible"}
    assert all(check.reason for check in true.checks.values())
    assert (true.body_size.bmi_kg_m2, true.body_size.bsa_m2) == (33.5, 2.27)
    assert (true.body_size.weight_source, true.body_size.height_source) == ("header", "header")


def test_the_measures_agree_with_each_other(true):
    l3, t12_l4 = true.composition.l3, true.composition.t12_l4
    assert t12_l4.l4_z_mm < l3.z_mm < t12_l4.t12_z_mm
    assert l3.smi_cm2_m2 == pytest.approx(l3.muscle_area_cm2 / 1.77**2, abs=0.05)
    assert l3.height_source == "header"
    assert l3.vat_sat_ratio == pytest.approx(l3.vat_area_cm2 / l3.sat_area_cm2, abs=0.002)
    length_cm = (t12_l4.t12_z_mm - t12_l4.l4_z_mm + 3) / 10
    assert t12_l4.vat_volume_cm3 == pytest.approx(l3.vat_area_cm2 * length_cm, rel=0.15)
    assert any("slightly cut off" in note for note in l3.notes)


def test_wrong_fields_are_flagged_and_move_no_estimate(images, true, tmp_path):
    settings = AnalysisSettings(muscular_fat="muscle", cut_offs="prado-2008")
    wrong = {"PatientWeight": 231, "PatientSex": "F", "ConvolutionKernel": "B70f"}
    found = result_of(images, tmp_path, settings, PatientSize=177, **wrong).series[0]
    assert flags(found) == {"weight", "sex", "kernel", "height"}
    assert found.checks["weight"].reason == "Looks like pounds"
    assert "centimetres" in found.checks["height"].reason
    for name, check in found.checks.items():
        assert check.estimate == true.checks[name].estimate

    l3, apart = found.composition.l3, true.composition.l3
    assert (l3.smi_cm2_m2, found.body_size) == (None, None)
    joined = apart.muscle_area_cm2 + apart.muscular_fat_area_cm2
    assert l3.muscle_area_cm2 == pytest.approx(joined, abs=0.11)
    assert any("cut-offs were not applied" in note for note in l3.notes)


@pytest.mark.parametrize("name", ["chest-ct-soft", "chest-ct-sharp"])
@pytest.mark.parametrize("kernel", ["B40f", "B70f"])
def test_a_chest_passes_only_with_its_own_kernel(data, tmp_path, name, kernel):
    series = read_series(data / "series" / name)
    found = result_of(series, tmp_path, ConvolutionKernel=kernel).series[0]
    own = kernel == series[0].ConvolutionKernel
    assert found.checks["kernel"].verdict == ("plausible" if own else "implausible")
    assert flags(found) <= {"kernel"}
    assert found.checks["sex"].estimate in ("F", None)
    assert found.checks["weight"].estimate
    assert (found.composition.l3, found.composition.t12_l4) == (None, None)
    assert "L3 is not in the scan" in found.composition.reason


@pytest.mark.parametrize("lowest", [-440, -420, -390])
def test_a_scan_that_ends_above_l3_gets_none(images, tmp_path, lowest):
    part = [one for one in images if one.ImagePositionPatient[2] > lowest]
    assert result_of(part, tmp_path).series[0].composition.l3 is None


def test_l3_in_the_last_slice_is_not_measured(images, true, tmp_path):
    part = [one for one in images if one.ImagePositionPatient[2] > true.composition.l3.z_mm - 1]
    found = result_of(part, tmp_path).series[0].composition
    assert found.l3 is None
    assert "L3 is cut by the end" in found.reason


def test_a_child_by_age_is_neither_judged_nor_measured(images, tmp_path):
    found = result_of(images[::4], tmp_path, PatientAge="015Y", PatientWeight=231).series[0]
    assert (found.checks["weight"].verdict, found.composition.l3) == ("not_assessed", None)
    assert "under 16" in found.checks["weight"].reason
