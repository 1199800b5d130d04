"""Reviews, the correction list and the trends."""

import csv
import io
from dataclasses import replace
from datetime import UTC, datetime

from dicom_sr import Check, Verdict
from tests.node import stand_in
from tests.node.images import PATIENT_ID, make_uid
from tests.node.support import process


def exported(site):
    text = site.api.get("/api/corrections.csv").raise_for_status().content.decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_every_review_is_kept_with_its_time_and_the_last_one_counts(run_site, database_url):
    with run_site(database_url=database_url) as site:
        study, before = process(site.node, "a", PatientWeight=231), datetime.now(UTC)
        site.review(study, "dismissed", note="Looks heavy")
        assert (site.ids(flag="open"), exported(site)) == ([], [])
        site.review(study, "open")
        assert site.ids(flag="open") == [study.id]
        site.user.post("/login", data={"token": site.dashboard.token, "name": "QC desk"})
        site.submit("/flags/1/reviews", decision="confirmed", note='Pounds,\r\n"105 kg" ✓')
    with run_site(database_url=database_url) as site:
        reviews = site.flags(study)[0]["reviews"]
        [row], [listed] = exported(site), site.get("/corrections")["corrections"]
    assert [review["decision"] for review in reviews] == ["dismissed", "open", "confirmed"]
    times = [datetime.fromisoformat(review["reviewed_at"]) for review in reviews]
    assert before <= times[0] <= times[1] <= times[2] <= datetime.now(UTC)
    assert row.keys() == listed.keys()
    assert (row["patient_id"], row["study_uid"]) == (PATIENT_ID, make_uid("a"))
    assert (row["check"], row["header"], row["estimate"]) == ("weight", "231.0", "80.0")
    assert (row["note"], row["reviewer"]) == ('Pounds,\r\n"105 kg" ✓', "QC desk")


def test_a_review_belongs_to_the_value_that_was_reviewed(site):
    study = process(site.node, "a", PatientWeight=231)
    flag = site.review(study, "confirmed")
    assert process(site.node, "a", [4], PatientWeight=231).result_number == 2
    assert site.flags(study) == [flag]

    process(site.node, "a", [1, 2, 3, 4], PatientWeight=232)
    [other] = site.flags(study)
    assert (other["decision"], other["check"]["header"], exported(site)) == ("open", 232, [])
    late = site.api.post(f"/api/flags/{flag['id']}/reviews", json={"decision": "dismissed"})
    assert late.status_code == 404

    process(site.node, "a", [1, 2, 3, 4], PatientWeight=105)
    assert site.flags(study) == site.ids(flag="open") == site.ids(flag="any") == []


def test_series_that_share_a_value_share_a_flag_and_count_once(run_site):
    def three_series(*arguments):
        output = stand_in.analyze(*arguments)
        [series] = output.result.series
        unjudged = {"weight": Check(verdict=Verdict.NOT_ASSESSED, header=231.0)}
        more = replace(series, series_uid="2"), replace(series, series_uid="3", checks=unjudged)
        return replace(output, result=replace(output.result, series=(series, *more)))

    with run_site(three_series) as site:
        [flag] = site.flags(process(site.node, "a", PatientWeight=231))
        counts = site.get("/trends")["by_check"]["weight"]
    assert flag["series_uids"] == [make_uid("a", "series"), "2"]
    assert (counts["studies"], counts["implausible"]) == (1, 1)


def test_a_spreadsheet_gets_no_formula(site):
    study = process(site.node, "a", PatientWeight=231, PatientName="=1+1", PatientID="@SUM(A1)")
    site.review(study, "confirmed", note="\t-2+3", reviewer="+1")
    [row] = exported(site)
    cells = [row[name] for name in ("patient_name", "patient_id", "note", "reviewer")]
    assert cells == ["'=1+1", "'@SUM(A1)", "'-2+3", "'+1"]


def test_a_bad_review_changes_nothing(site):
    study = process(site.node, "a", PatientWeight=231)
    for review in ({"decision": "maybe"}, {"note": "\0"}, {"note": "x" * 2001}, {"notes": "x"}):
        answer = site.api.post("/api/flags/1/reviews", json={"decision": "confirmed", **review})
        assert answer.status_code == 422
    assert site.flags(study)[0]["reviews"] == []


def test_trends_count_each_study_by_its_current_result(run_site, database_url):
    def flagged(counts):
        return counts["implausible"], counts["studies"]

    with run_site(database_url=database_url) as site:
        site.review(process(site.node, "a", [1], PatientWeight=231, StationName="A"), "dismissed")
        process(site.node, "b", [1], StationName="A")
        process(site.node, "skipped", [1], StudyDescription="skipped")
        process(site.node, "c", [1], PatientWeight=231, StationName="B")
        assert flagged(site.get("/trends")["by_check"]["weight"]) == (2, 3)
        process(site.node, "c", [1], StationName="C")

        trends = site.get("/trends", weeks=2)
        assert {name: flagged(one["any"]) for name, one in trends["by_scanner"].items()} == {
            "Phantoms A": (1, 2),
            "Phantoms C": (0, 1),
        }
        assert sum(week["studies"] for week in trends["by_week"].values()) == 3
        assert trends["reviews"]["weight"]["dismissed"] == 1
        assert flagged(site.get("/trends", scanner="Phantoms C")["by_check"]["any"]) == (0, 1)
        assert ">50.0%</a>" in site.page("/trends")
