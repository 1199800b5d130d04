"""The study page: its measurements, slices, files and retry."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from dicom_sr import Check, Verdict
from service.web import slices
from service.web.rendering import places
from tests import dicom_factory as factory
from tests.node.mocks import scripted_pacs
from tests.node.support import connected, finish, process, send, store, until
from tests.web import scene


def receive(site, study, **tags):
    with connected(site.node.port) as association:
        for image in scene.series(study, **tags):
            assert store(association, image) == 0
    return finish(site.node, study)


def rendered(series, folder, seg=True, through_mm=None):
    files = [path.rename(path.with_suffix(".dcm")) for path in factory.write_series(series, folder)]
    (folder / "out").mkdir()
    output = scene.analyze(files, folder / "out", None)
    mask = output.objects["seg"] if seg else None
    return slices.render(folder, series[0].SeriesInstanceUID, mask, through_mm)


def pixels(data_url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2]))), int)


def test_the_page_shows_the_result_and_only_this_patients_earlier_ones(run_site):
    with run_site(scene.analyze) as site:
        earlier = receive(site, "earlier", StudyDate="20220101", PatientWeight=77)
        receive(site, "later", StudyDate="20250101")
        receive(site, "same ID", StudyDate="20220101", PatientName="Other^Person")
        receive(site, "same name", StudyDate="20220101", PatientID="OTHER")
        study = receive(site, "now", StudyDate="20240101")
        detail, html = site.get(f"/studies/{study.id}"), site.page(f"/studies/{study.id}")
    [visit] = detail["earlier"]
    assert (visit["study_id"], visit["l3"]["muscle_area_cm2"]) == (earlier.id, 77)
    assert detail["result"]["series"][0]["checks"]["weight"]["header"] == 181
    for text in (
        "Looks like pounds",
        "82.4 kg (64 to 103)",
        "77 cm²",
        "1900 cm³",
        "At L3: Subcutaneous fat touches the edge",
        "A localizer",
        "tissue-unet 9f3a61c2",
        "not a medical device",
    ):
        assert text in html
    assert "None" not in html


@pytest.mark.parametrize(
    "stored",
    [
        lambda series: series,
        lambda series: factory.reoriented(series, True, True, False),
        factory.multi_frame,
    ],
    ids=["plain", "transposed and flipped", "multi-frame"],
)
def test_the_overlay_lies_on_its_tissue_however_the_image_is_stored(stored, tmp_path):
    shown = rendered(stored(scene.series("a")), tmp_path)
    assert [one.z_mm for one in shown] == [50, 40, 30, 20, 10]
    plain, overlay = pixels(shown[0].plain), pixels(shown[0].overlay)
    assert plain.shape == (560, 560, 3)
    muscle, coloured = plain[..., 0] > 90, overlay[..., 0] - overlay[..., 2] > 69
    assert (muscle & coloured).sum() / (muscle | coloured).sum() > 0.9
    # The front is up, and the patient's right is on the left.
    assert np.argwhere(coloured).mean(axis=0) == pytest.approx([157, 157], abs=3)


def test_a_long_series_is_thinned_around_l3(tmp_path, monkeypatch):
    monkeypatch.setattr(slices, "MAX_SLICES", 3)
    shown = rendered(scene.series("a", 9), tmp_path, seg=False, through_mm=41)
    assert [(one.z_mm, one.overlay) for one in shown] == [(70, None), (40, None), (10, None)]


def test_once_the_images_are_deleted_the_summary_stands_in(run_site):
    with run_site(scene.analyze, keep_images_hours=0) as site:
        study = receive(site, "a")
        until(site.node, "a", lambda study: not study.has_images)
        html = site.page("/studies/1")
        assert 'src="/api/studies/1/files/picture"' in html and 'id="viewer"' not in html
        assert site.user.get("/studies/1/slices").status_code == 404
        picture = site.user.get("/api/studies/1/files/picture")
    assert picture.content == (study.result_dir / "summary.png").read_bytes()


def test_downloads_and_a_result_that_is_gone(site):
    study = process(site.node, "a")
    report = site.api.get("/api/studies/1/files/sr")
    assert report.content == (study.result_dir / "sr.dcm").read_bytes()
    assert report.headers["Content-Type"] == "application/dicom"
    assert site.api.get("/api/studies/1/files/summary").status_code == 404
    assert site.api.get("/api/studies/1/files/.sources").status_code == 422
    (study.result_dir / "result.json").write_text("{")
    assert "missing from the data folder, or damaged" in site.page("/studies/1")


def test_a_study_without_a_result_says_why(run_site):
    with run_site() as site:
        process(site.node, "a", StudyDescription="failed")
        assert "A [bold]localizer" in site.page("/studies/1")
        assert "A [bold]localizer" in site.page("/queue")
    with run_site(quiet_seconds=3600) as site:
        send(site.node, "b")
        assert "The result will appear here" in site.page("/studies/2")


@pytest.mark.parametrize("form", ["/studies/1/retry", "/queue/retry"])
def test_a_refused_delivery_is_shown_and_can_be_retried(run_site, form):
    with scripted_pacs(0xA900, 0) as pacs, run_site(send_to=[pacs.address]) as site:
        assert process(site.node, "a").state == "undelivered"
        for path in ("/studies/1", "/queue"):
            assert "Refused with status 0xA900" in site.page(path)
        assert site.submit(form).status_code == 303
        assert finish(site.node, "a").state == "done"
        assert {sent["state"] for sent in site.get("/studies/1")["deliveries"]} == {"delivered"}


@pytest.mark.parametrize("header", [0.08, 63.0, 90.0, 104.0, 82000.0])
def test_the_bar_keeps_the_order_of_its_numbers(header):
    numbers = {"low": 64.0, "estimate": 82.4, "high": 103.0, "header": header}
    at = places(Check(verdict=Verdict.IMPLAUSIBLE, **numbers))
    in_order = [at[name] for name in sorted(numbers, key=numbers.get)]
    assert in_order == sorted(in_order)
    assert 0 < in_order[0] < in_order[-1] < 100
