import json
import math
from dataclasses import fields, replace

import pytest
from hypothesis import given, settings

from dicom_sr import (
    CHECKS,
    Check,
    RangeMeasures,
    ResultError,
    SliceMeasures,
    Verdict,
    build_sr,
    from_json,
    read_sr,
    to_json,
)
from dicom_sr.measures import RANGE_MEASURES, SLICE_MEASURES
from tests.dicom_sr import strategies
from tests.dicom_sr.samples import PROVENANCE, SERIES_UID, header, save, study_result, through_file
from tests.validators import assert_valid


def encode(result):
    return build_sr(result, {SERIES_UID: [header()]}, PROVENANCE)


def with_checks(**checks):
    result = study_result(composition=None)
    return replace(result, series=(replace(result.series[0], checks=checks),))


@settings(max_examples=40)
@given(strategies.results)
def test_any_result_survives_the_sr_and_json(result):
    assert read_sr(through_file(encode(result))) == result
    assert from_json(to_json(result)) == result


@settings(max_examples=15)
@given(strategies.results)
def test_any_result_gives_a_valid_sr(tmp_path_factory, result):
    assert_valid(save(encode(result), tmp_path_factory.mktemp("sr")))


def test_every_check_and_coded_class_survives(tmp_path):
    for turn in range(max(len(kind.values) for kind in CHECKS.values())):
        checks = {}
        for name, kind in CHECKS.items():
            classes = list(kind.values) or ["T9-L5"]
            value = 12.5 if kind.numeric else classes[turn % len(classes)]
            checks[name] = Check(verdict=Verdict.PLAUSIBLE, estimate=value, unit=kind.unit)
        sr = encode(with_checks(**checks))
        assert read_sr(sr) == with_checks(**checks)
    assert_valid(save(sr, tmp_path))


@pytest.mark.parametrize(
    ("measures", "kind", "others"),
    [
        (SLICE_MEASURES, SliceMeasures, {"z_mm", "height_m", "height_source", "notes"}),
        (RANGE_MEASURES, RangeMeasures, {"t12_z_mm", "l4_z_mm", "notes"}),
    ],
)
def test_the_table_of_measures_misses_no_field(measures, kind, others):
    assert {measure.field for measure in measures} | others == {
        field.name for field in fields(kind)
    }


def test_a_number_that_is_not_finite_counts_as_not_measured():
    check = Check(verdict=Verdict.MISSING, unit="kg")
    result = with_checks(weight=replace(check, header=math.nan, estimate=math.inf))
    assert read_sr(encode(result)) == from_json(to_json(result)) == with_checks(weight=check)


def test_json_has_the_published_layout_and_keeps_nulls():
    document = json.loads(to_json(study_result()))
    series = document["series"][0]
    assert (document["schema"], series["status"], series["reason"]) == (1, "analyzed", None)
    assert series["checks"]["weight"] == {
        "verdict": "implausible",
        "header": 181.0,
        "estimate": 82.4,
        "low": 64.0,
        "high": 103.0,
        "unit": "kg",
        "confidence": None,
        "reason": "Looks like pounds",
        "model": {"name": "body-stats", "version": "5d1c09aa"},
    }
    assert series["composition"]["l3"]["smi_cm2_m2"] == 49.4
    assert series["composition"]["t12_l4"]["sat_volume_cm3"] is None


def test_json_from_a_later_version_is_read():
    document = json.loads(to_json(study_result())) | {"added_later": True}
    assert from_json(json.dumps(document)) == study_result()


@pytest.mark.parametrize("text", ["Doe", '["Doe"]', '{"study_uid": "1.2", "series": "Doe"}'])
def test_other_json_is_refused_without_quoting_it(text):
    with pytest.raises(ResultError, match="Not a Habitus result") as caught:
        from_json(text)
    assert "Doe" not in str(caught.value)
