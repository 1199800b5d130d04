"""Audits of a real Orthanc whose answers are capped."""

import pytest
from pydicom import uid

from service.audit.options import Audit
from service.audit.run import count_studies
from service.audit.sources import dimse, web
from service.errors import HabitusError
from tests.audit.archive import LOCALIZER, REFORMAT, series, studies, table, write
from tests.audit.stand_in import analyzed
from tests.dicom_factory import transcoded, write_series
from tests.node.images import make_uid
from tests.peers import LOOPBACK, Orthanc, free_port

CAP = 3
DAYS = ["19991231", "20240101", "20240102", "20240229", "20250630"]
TIMES = ["000000", "0815", "081500.25", "120001", "235959.9"]
# More than the cap overall, on one day, in one second, and without a date.
HEADERS = {
    **{f"day{at}": {"StudyDate": day} for at, day in enumerate(DAYS)},
    **{f"time{at}": {"StudyDate": "20240315", "StudyTime": one} for at, one in enumerate(TIMES)},
    **{f"same{at}": {"StudyDate": "20240401", "PatientID": f"{at}"} for at in range(5)},
    "undated": {"StudyDate": None, "PatientID": "U"},
}
PROTOCOLS = ["get", "move", "web"]


class Pacs(Orthanc):
    def __init__(self, folder, **configuration):
        self.move_port = free_port()
        super().__init__(folder, node_port=self.move_port, dicomweb=True, **configuration)

    def options(self, protocol):
        return {
            "get": {"source": self.address},
            "move": {"source": self.address, "move_to": f"HABITUS@{LOOPBACK}:{self.move_port}"},
            "web": {"source": f"{self.url}/dicom-web"},
        }[protocol]

    def load(self, folder):
        self.upload(*(path for path in sorted(folder.rglob("*")) if path.is_file()))

    def changes(self):
        return self.request("GET", "/statistics").json()["CountInstances"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for at, (study, header) in enumerate(HEADERS.items()):
        write(folder, study, **{"PatientID": chr(ord("a") + at), "PatientWeight": 90 + at} | header)
    packed = series("mixed", slices=5, PatientID="M", StationName="CT2")
    write_series(transcoded(packed, uid.JPEGLSLossless), folder / "mixed")
    write(folder, "mixed", "scout", PatientID="M", StationName="CT2", **LOCALIZER)
    write(folder, "mixed", "coronal", PatientID="M", StationName="CT2", **REFORMAT)
    for at in range(CAP + 3):
        write(folder, "many", f"phase {at}", PatientID="N")
    write(folder, "other", PatientID="O", Modality="US", SOPClassUID=uid.UltrasoundImageStorage)
    return folder


@pytest.fixture(scope="module")
def pacs(tmp_path_factory, files):
    with Pacs(tmp_path_factory.mktemp("pacs"), LimitFindResults=CAP) as server:
        server.load(files)
        yield server


def outcomes(out):
    columns = ["series_uid", "patient_id", "study_date", "status", "reason", "weight_header_kg"]
    return [
        [row[column] for column in (*columns, "notes", "l3_body_area_cm2")] for row in table(out)
    ]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_study_is_found_despite_the_cap(audit, pacs, files, out, tmp_path, protocol):
    before = pacs.changes()
    summary = audit(**pacs.options(protocol))
    audit(files, out=tmp_path / "from files")

    assert studies(out) == sorted([*HEADERS, "mixed", "many"])
    assert outcomes(out) == outcomes(tmp_path / "from files")
    assert (summary.failed, summary.search.gaps) == (0, [])
    assert pacs.changes() == before
    assert not (out / "unfinished").exists()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_only_series_that_will_be_used_are_retrieved(audit, pacs, tmp_path, monkeypatch, protocol):
    received = []
    for module in (dimse, web):

        def keep(folder, image, content, keep=module.keep):
            received.append(image.SeriesDescription)
            keep(folder, image, content)

        monkeypatch.setattr(module, "keep", keep)
    (tmp_path / "list.csv").write_text("ACC-mixed")

    audit(**pacs.options(protocol), study_list=tmp_path / "list.csv")

    # One image shows that a series is wanted, and three that it is not.
    assert sorted(received) == ["axial"] * (1 + 5) + ["coronal"] * 3


@pytest.mark.parametrize("protocol", ["get", "web"])
def test_filters_and_counting(pacs, out, settings, threads, tmp_path, protocol):
    def count(**options):
        plan = Audit(**pacs.options(protocol), out=out, **options)
        return count_studies(plan, settings, executor=threads)

    assert count(first_day="2024-02-29", last_day="2024-03-15").studies == 6
    found = count(first_day="2024-01-02", last_day="2024-01-02", stations=["CT2"])
    # The study with more series than the cap cannot be ruled out without its images.
    assert found.studies in (1, 2) and found.images >= 14
    (tmp_path / "list.csv").write_text(f"ACC-day1\nACC-day\n{make_uid('undated')}")
    listed = count(study_list=tmp_path / "list.csv")
    assert (listed.studies, list(listed.search.not_found.values())) == (2, [2])


def test_a_wrong_set_up_is_an_error_and_not_a_table_of_failures(audit, pacs, out):
    day = {"first_day": "2024-01-01", "last_day": "2024-01-01"}
    with pytest.raises(HabitusError, match=f"No DICOM answer from {LOOPBACK}:"):
        audit(f"ORTHANC@{LOOPBACK}:{free_port()}")
    with pytest.raises(HabitusError, match="HTTP 404"):
        audit(f"{pacs.url}/elsewhere")
    with pytest.raises(HabitusError, match=r"ORTHANC@|PACS"):
        audit(pacs.address, ae_title="STRANGER")
    with pytest.raises(HabitusError, match=r"C-MOVE.* NOBODY"):
        audit(pacs.address, move_to=f"NOBODY@{LOOPBACK}:{free_port()}", **day)
    assert not (out / "series.csv").exists()
    assert audit(**pacs.options("move"), **day).failed == 0


@pytest.mark.parametrize("protocol", ["get", "web"])
def test_results_go_back_when_asked(audit, root, out, journal, tmp_path, protocol):
    write(root, "a")
    with Pacs(tmp_path / "pacs") as pacs:
        pacs.load(root)
        audit(**pacs.options(protocol), send_back=True)
        assert len(pacs.find(Modality="SR")) == 1
        audit(**pacs.options(protocol), send_back=True)
    assert analyzed(journal) == ["a"]
