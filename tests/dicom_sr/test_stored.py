"""Results as the first release wrote them, for the synthetic study. Never regenerate these."""

from pathlib import Path

from pydicom import dcmread

from dicom_sr import from_json, read_sr

STORED = Path(__file__).parent / "format-1"


def test_the_first_formats_still_open_whole():
    result = read_sr(dcmread(STORED / "sr.dcm"))
    assert result == from_json((STORED / "result.json").read_bytes())
    (series,) = result.series
    assert (series.checks["weight"].header, series.checks["weight"].verdict) == (176, "implausible")
    assert series.composition.l3.muscle_area_cm2 == 182.4
    assert series.composition.t12_l4.vat_volume_cm3 == 2352.5
