"""Finding every study of an archive that caps its answers."""

import re
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.audit.sources.archive import Answer
from service.audit.sources.search import Search
from service.errors import HabitusError


def _matches(value, key):
    if key.endswith("*"):
        return value.startswith(key[:-1])
    if re.fullmatch(r"\d*-\d*", key):
        low, high = key.split("-")
        return bool(value) and low <= value and (not high or value <= high)
    return not key or value == key


def archive(headers, cap, manner="silent", ignores=()):
    """`find` for these studies. At its cap it is `silent`, `says` so, or `refuses` to answer."""
    studies = [{"StudyInstanceUID": str(at), **one} for at, one in enumerate(headers)]

    def find(keys):
        find.queries += 1
        used = {name: key for name, key in keys.items() if key and name not in ignores}
        found = [
            one
            for one in studies
            if all(_matches(one.get(name, ""), key) for name, key in used.items())
        ]
        if len(found) > cap and manner == "refuses":
            return Answer((), cut=True)
        return Answer(found[:cap], cut=len(found) > cap and manner == "says")

    find.queries = 0
    return find


def search(find, first=None, last=None):
    searching = Search(find, first, last)
    return {int(one["StudyInstanceUID"]) for one in searching}, searching.gaps


def study(day="20240102", time="101500", patient="P"):
    header = {"StudyDate": day, "StudyTime": time, "PatientID": patient}
    return {keyword: value for keyword, value in header.items() if value}


@settings(max_examples=40)
@given(
    moments=st.lists(
        st.tuples(
            st.sampled_from(["19000101", "20231231", "20240101", "20240102", "20990101"]),
            st.sampled_from(["000000", "0930", "093000.5", "093001", "235959.999"]),
        ),
        max_size=25,
    ),
    undated=st.integers(0, 3),
    cap=st.integers(2, 8),
    manner=st.sampled_from(["says", "refuses"]),
)
def test_every_study_is_found(moments, undated, cap, manner):
    moments += [("", "")] * undated
    headers = [study(*moment, f"{at % 3}x{at}") for at, moment in enumerate(moments)]
    assert search(archive(headers, cap, manner)) == (set(range(len(headers))), [])


@pytest.mark.parametrize("ignores", [(), ("StudyTime",), ("StudyDate", "StudyTime")])
def test_a_cap_that_is_not_announced_hides_nothing(ignores):
    headers = [study(f"2024010{at % 2 + 1}", f"{at % 24:02}0000", f"{at}") for at in range(150)]
    headers.append(study("", "", "undated"))
    assert search(archive(headers, 50, ignores=ignores)) == (set(range(151)), [])


def test_a_small_silent_cap_is_noticed_by_date():
    headers = [study(f"202401{at + 1:02}") for at in range(20)]
    found, gaps = search(archive(headers, 3), date(2024, 1, 3), date(2024, 1, 18))
    assert (found, gaps) == (set(range(2, 18)), [])


def test_what_cannot_be_split_is_reported():
    found, [gap] = search(archive([study()] * 5, 3, "says"))
    assert len(found) == 3 and gap.startswith("Studies of 2024-01-02 may be missing")


@pytest.mark.parametrize("unmatched", [["StudyDate"], ["StudyTime"], ["StudyTime", "PatientID"]])
def test_an_archive_that_finds_nothing_for_a_key_loses_no_study_silently(unmatched):
    working = archive([study(time=f"1{at}0000", patient=f"{at}") for at in range(6)], 3, "says")
    found, gaps = search(
        lambda keys: Answer(()) if any(map(keys.get, unmatched)) else working(keys)
    )
    assert (len(found), bool(gaps)) == ((3, True) if "PatientID" in unmatched else (6, False))


def test_an_archive_without_a_cap_is_asked_little():
    find = archive([study(f"202401{at % 28 + 1:02}") for at in range(500)], cap=10**6)
    assert search(find) == (set(range(500)), [])
    assert find.queries == 4
    assert search(archive([study()] * 12, cap=10**6)) == (set(range(12)), [])


def test_an_archive_that_refuses_everything_is_an_error():
    with pytest.raises(HabitusError, match="refuses every search"):
        search(lambda _: Answer((), cut=True))
