"""Order, search, filters and paging."""

import pytest

from service.web.rendering import person
from tests.node.images import make_uid
from tests.node.support import process


def test_order_search_filters_and_paging(run_site, database_url):
    unicode = {"SpecificCharacterSet": "ISO_IR 192", "StudyDate": "20240102"}
    japanese = {"SpecificCharacterSet": ["", "ISO 2022 IR 87"], "PatientName": "Yamada=山田^太郎"}
    with run_site(database_url=database_url) as site:
        node = site.node
        process(node, 1, [1], PatientWeight=231, PatientName="Müller^Jörg", **unicode)
        process(node, 2, [1], StationName="CT2", PatientID="50%_OFF", StudyDate="20240301")
        dismissed = process(node, 3, [1], PatientWeight=231, **japanese)
        process(node, 4, [1], StudyDescription="failed", AccessionNumber="A4")
        assert site.ids() == [3, 1, 4, 2]
        site.review(dismissed, "dismissed")
        assert site.ids() == [1, 4, 3, 2]

        for choice, expected in [
            ({"q": "jorg MULLER"}, [1]),
            ({"q": "Müller, J"}, [1]),
            ({"q": "山田"}, [3]),
            ({"q": "a4 failed"}, [4]),
            ({"q": "%"}, [2]),
            ({"q": "_"}, [2]),
            ({"q": "' OR 1=1 --\0"}, []),
            ({"q": f" {make_uid(2)} "}, [2]),
            ({"flag": "open"}, [1]),
            ({"flag": "dismissed", "check": "weight"}, [3]),
            ({"flag": "any"}, [1, 3]),
            ({"flag": "none"}, [4, 2]),
            ({"check": "sex"}, []),
            ({"scanner": "Phantoms CT2"}, [2]),
            ({"state": "attention"}, [4]),
            ({"state": "done"}, [1, 3, 2]),
            ({"date_from": "2024-01-03"}, [2]),
            ({"date_to": "2024-01-02"}, [1]),
            ({"q": "", "flag": "", "state": "", "date_to": ""}, [1, 4, 3, 2]),
            ({"per_page": 3, "page": 2}, [2]),
            ({"page": 9}, []),
        ]:
            assert site.ids(**choice) == expected, choice
            html = site.page("/", **choice)
            assert [n for n in range(1, 5) if f'"/studies/{n}"' in html] == sorted(expected)

        assert site.get("/studies", flag="any", per_page=1)["total"] == 2
        assert 'rel="next" href="/?per_page=1&amp;flag=any&amp;page=2"' in site.page(
            "/", flag="any", per_page=1
        )
        assert 'rel="next"' not in site.page("/", flag="any", per_page=1, page=2)


def test_a_bad_parameter_is_named(site):
    for name, value in {"page": 0, "check": "shoe", "date_to": "2/1/24", "flaged": 1}.items():
        answer = site.api.get("/api/studies", params={name: value})
        assert (answer.status_code, answer.json()["detail"].split(":")[0]) == (422, name)
    assert site.api.get(f"/api/studies/{10**20}").status_code == 422
    assert site.api.get("/api/studies/7").status_code == 404
    assert "no such study" in site.user.get("/studies/7").text


def test_an_empty_node_says_where_to_send(site):
    assert f"<code>{site.node.port}</code>" in site.page("/")
    assert "Nothing to correct" in site.page("/corrections")
    assert "No study was checked" in site.page("/trends")
    assert "None is configured" in site.page("/queue")


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("Doe^Jane^^", "Doe, Jane"),
        ("Doe", "Doe"),
        ("^^", "No name"),
        ("A^B=山^田", "A, B / 山, 田"),
    ],
)
def test_names(name, shown):
    assert person(name) == shown
