"""What the report finds in the rows, and the page itself."""

import base64
import random
import re
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pytest

from service.audit.finding import SearchReport
from service.audit.options import Audit
from service.audit.report.page import render
from service.audit.report.tally import Tally


@pytest.fixture
def tally():
    with closing(Tally()) as empty:
        yield empty


def row(patient, month="2024-01", station="CT1", **values):
    """`weight=(header, verdict)` and the like stand for a check's columns."""
    made = {"patient_id": str(patient), "study_month": month, "station": station}
    for name, unit in {"weight": "_kg", "height": "_cm", "age": "_years", "sex": ""}.items():
        if name in values:
            given = values.pop(name)
            header, verdict = given if isinstance(given, tuple) else (given, "plausible")
            made |= {f"{name}_header{unit}": header, f"{name}_verdict": verdict}
    return {k: v for k, v in (made | {"status": "analyzed"} | values).items() if v is not None}


def test_a_study_counts_once_by_its_worst_series(tally):
    tally.add([row(1, weight=170.0), row(1, weight=(170.0, "implausible")), row(1, weight=170.0)])
    tally.add([row(2, "2024-02", "CT2", weight=(None, "missing"))])
    tally.add([row(3, status="failed", reason="Broken")])
    weight = tally.rates.overall["weight"]
    assert (tally.studies, tally.checked, tally.flagged, tally.failed) == (3, 2, 1, 1)
    assert (weight.studies, weight.implausible, weight.missing) == (2, 1, 1)
    assert tally.rates.by_scanner["CT2"]["weight"].missing == 1
    assert tally.rates.flagged_months == {("CT1", "weight"): {"2024-01"}}


def test_placeholders_stand_out_from_honest_rounding(tally):
    draw = random.Random(0)
    for patient in range(6000):
        month, station = f"2024-{patient % 12 + 1:02}", draw.choice(["honest", "always", "lately"])
        kg = 5.0 * round(draw.gauss(78, 16) / 5)
        if station == "always" and draw.random() < 0.5:
            kg = 70.0
        if station == "lately" and month == "2024-12":
            kg = 99.0
        tally.add([row(patient, month, station, weight=kg)])
    for _ in range(30):
        tally.add([row("regular", station="quiet", weight=81.0)])
    found = [(one.scanner, one.weight, one.months) for one in tally.placeholders.found()]
    assert found == [("always", 70, ()), ("lately", 99, ("2024-12",))]


@pytest.mark.parametrize(
    ("before", "after", "jumped"),
    [
        ({"sex": "F"}, {"sex": "M"}, ["sex"]),
        ({"sex": "F"}, {"sex": "O"}, []),
        ({"height": 160.0}, {"height": 178.0}, ["height"]),
        ({"height": 160.0}, {"height": 164.0}, []),
        ({"height": 120.0, "age": 8.0}, {"height": 170.0, "age": 19.0}, []),
        ({"weight": 70.0}, {"weight": 95.0}, ["weight"]),
        ({"weight": 95.0}, {"weight": 70.0, "month": "2024-08"}, []),
        ({"weight": 70.0}, {"weight": 154.0, "month": "2034-01"}, ["weight"]),
        ({"sex": "F"}, {"sex": "M", "patient_id_issuer": "Elsewhere"}, []),
        ({"sex": "F", "patient_id": None}, {"sex": "M", "patient_id": None}, []),
    ],
)
def test_jumps(tally, before, after, jumped):
    for values in (before, {"weight": (None, "missing")}, after):
        tally.add([row(1, **values)])
    assert list(tally.jumps.patients) == jumped


def test_the_cohorts_statistics_agree_with_numpy(tally):
    draw = np.random.default_rng(0)
    ages = draw.integers(50, 60, 80).astype(float)
    areas = np.round(200 - ages + draw.normal(0, 5, 80))
    for patient, (age, area) in enumerate(zip(ages, areas, strict=True)):
        group = ["White", "WHITE ", "unknown", "Asian" if patient < 8 else "Black"][patient % 4]
        tally.add([row(patient, age=age, l3_muscle_area_cm2=area, ethnic_group=group)])
        tally.add([row(patient, "2025-01", age=age, l3_muscle_area_cm2=999.0)])
    [spread] = tally.cohort.spreads("age")["l3_muscle_area_cm2"].values()
    assert (spread.mean, spread.sd) == pytest.approx((areas.mean(), areas.std(ddof=1)))
    assert spread.quantile(0.05) == pytest.approx(np.quantile(areas, 0.05))
    r = tally.cohort.correlations["Age", "l3_muscle_area_cm2"].r
    assert r == pytest.approx(np.corrcoef(ages, areas)[0, 1])
    groups = tally.cohort.spreads("ethnic group")["l3_muscle_area_cm2"]
    assert {name: one.count for name, one in groups.items()} == {"White": 40, "Black": 18}


def test_the_page_shows_everything_and_header_text_stays_text(tally):
    nasty = "<script>$\\x$\x01東京"
    for patient in range(30):
        common = {"station": nasty, "ethnic_group": nasty, "age": 40.0 + patient % 20}
        common |= {"weight_estimate_kg": 80.0, "weight_low_kg": 60.0, "weight_high_kg": 99.0}
        measured = {"l3_muscle_area_cm2": 100.0 + patient, "sex_estimate": "F"}
        tally.add([row(patient, weight=70.0, sex="F", **common, **measured)])
    flagged = {"weight": (176.0, "implausible"), "weight_reason": "Looks like pounds"}
    tally.add([row(29, "2024-02", sex=(None, "missing"), **flagged, **common)])

    page = render(Audit(source="a", out="b"), tally, SearchReport(gaps=["A gap"]), pending=7)

    assert "<script" not in page and "&lt;script&gt;" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    for text in (
        "Looks like pounds",
        "A gap",
        "still to analyze: 7",
        "114.5 ± 8.8",
        "medical device",
    ):
        assert text in page
    images = re.findall(r"data:image/svg\+xml;base64,([^\"]+)", page)
    texts = ["".join(ElementTree.fromstring(base64.b64decode(one)).itertext()) for one in images]
    assert len(images) == 8
    assert sum("<script>$\\x$?東京" in text for text in texts) == 2


def test_an_empty_audit_has_a_page(tally):
    assert "No study was found" in render(Audit(source="a", out="b"), tally, SearchReport(), 0)
