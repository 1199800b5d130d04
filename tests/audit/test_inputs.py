"""What people type and save, and text that must stay text."""

from datetime import date, datetime

import pytest
from pydantic import ValidationError

from service.audit.hours import next_free, parse_hours
from service.audit.options import Audit
from service.audit.pseudonyms import Pseudonyms
from service.audit.study_list import ACCESSION, UID, Entry, read_study_list
from service.audit.tables import as_text, paper_row
from service.errors import HabitusError


def read(tmp_path, content):
    (tmp_path / "list.csv").write_bytes(content)
    return read_study_list(tmp_path / "list.csv")


@pytest.mark.parametrize(
    "content",
    [
        b"00123\nA-7",
        b"\xef\xbb\xbf00123\r\n\r\n A-7 \r\n00123\r\n",
        b"00123\rA-7\r",
        "\uff10\uff10123\nA-7\u200b".encode(),
        b"00123;;\nA-7;;\n;;\n",
        b'="00123"\n"A-7"\n#N/A',
        b"'00123\nA-7\xc2\xa0",
        b"Accession Number\n00123\nA-7",
        b"sep=;\nName;Accession #;kg\nM\xfcller, Jo;00123;70,5\nLi;A-7;\nNobody;;",
        b'Cohort 2024,,\n,,\nName,ACCESSION_NO,Note\n"Li, A",00123,"two\nlines"\nWu,A-7',
        b"Name\tAccessionNumber (RIS)\nLi, A\t00123\nName\tAccessionNumber (RIS)\nWu\tA-7",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, content):
    assert list(read(tmp_path, content)) == [Entry(ACCESSION, "00123"), Entry(ACCESSION, "A-7")]


def test_a_rows_uid_comes_before_its_accession_number(tmp_path):
    content = b"accession_number,study_uid,series_uid\nA,1.2.3,1.2.4\nB,,1.2.5"
    assert read(tmp_path, content) == {Entry(UID, "1.2.3"): 2, Entry(ACCESSION, "B"): 3}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Accession\nA\n1.23457E+11", "line 3 was reformatted as a number"),
        (b"A\n1,23457E+11", "line 2 was reformatted as a number"),
        (b'"1,123,456"', "line 1 was reformatted as a number"),
        (b"123456.0", "line 1 was reformatted as a number"),
        (b"Name,ID\nLi,A", "line 1 has several columns; name a column Accession Number"),
        (b"Study UID\n1.2.x", "line 2 does not hold a UID"),
        (b"A\nB*", r"line 2 holds \*"),
        ("A\nB".encode("utf-16"), "UTF-16 text; save it as CSV UTF-8"),
        (b"PK\x03\x04\x14\x00", "is a workbook"),
        (b"Accession\n", "lists no study"),
    ],
)
def test_a_doubtful_list_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(HabitusError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("text", "moment", "free"),
    [
        ("Mon-Fri 07:00-19:00", "2024-01-05 07:00", "2024-01-05 19:00"),
        ("monday \u2013 friday 7.30 - 19", "2024-01-05 07:29", "2024-01-05 07:29"),
        ("Mon-Fri 07:00-19:00", "2024-01-06 12:00", "2024-01-06 12:00"),
        ("Sun 22:00-06:00", "2024-01-08 05:59", "2024-01-08 06:00"),
        ("Sat, Sun 0-24", "2024-01-06 01:00", "2024-01-08 00:00"),
        ("08:00-09:30", "2024-01-07 08:15", "2024-01-07 09:30"),
    ],
)
def test_excluded_hours(text, moment, free):
    found = next_free([parse_hours(text)], datetime.fromisoformat(moment))
    assert found == datetime.fromisoformat(free)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude_hours": ["9am-5pm"]}, "24-hour times"),
        ({"exclude_hours": ["0-12", "12-24"]}, "whole week"),
        ({"first_day": "01/02/2024"}, "with the year first"),
        ({"first_day": date(2024, 2, 1), "last_day": "2024-01-31"}, "after the last"),
        ({"send_back": True}, "need a PACS"),
        ({"move_to": "HABITUS@127.0.0.1:11113"}, "C-MOVE needs a source"),
        ({"source": "PACS@127.0.0.1:99999"}, "is not AET@HOST:PORT"),
        ({"source": "http://me:secret@127.0.0.1/web"}, "put the login in authorization"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(ValidationError, match=message):
        Audit(**{"source": "archive", "out": "out"} | options)


@pytest.mark.parametrize(
    "text", ["=1+1", " +cmd", "-2", "@SUM(A1)", "\t=1", "007", "1234567890123", "1E5", "3-4", "'a"]
)
def test_what_a_spreadsheet_would_change_is_marked_as_text(text):
    assert as_text(text).startswith("'")


def test_other_text_is_left_alone():
    for text in ("Abdomen 5.0 B30f", "123456", "1.2.840.10008", "TCGA-17-Z011", "a=b"):
        assert as_text(text) == text
    assert as_text("a;=1+1") == "a;'=1+1"


def test_muscular_fat_is_counted_once_in_the_total():
    row = {"l3_sat_area_cm2": 11.0, "l3_vat_area_cm2": 5.0, "l3_muscular_fat_area_cm2": 1.0}
    for counted, total in {"apart": 1700, "muscle": 1700, "sat": 1600}.items():
        assert (
            paper_row(row | {"muscular_fat_counted": counted}, "l3")["total_fat_area_mm2"] == total
        )


def test_pseudonyms_are_the_documented_hmac(tmp_path):
    # printf patient:123 | openssl dgst -sha256 -hmac 0123456789abcdef
    assert (
        Pseudonyms(b"0123456789abcdef").of("patient", "123") == "patient-192c6753c662caa440108c77"
    )
    (tmp_path / "key").write_text("secret")
    with pytest.raises(HabitusError, match="shorter than 16"):
        Pseudonyms.from_file(tmp_path / "key")
