"""The dashboard in Chromium."""

import csv
import os
import re
import signal
import subprocess
import sys
from itertools import takewhile

import pytest

from tests.dicom_factory import write_series
from tests.peers import DEADLINE_SECONDS, storescu, tool
from tests.web import scene

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect


@pytest.fixture
def page():
    expect.set_options(timeout=DEADLINE_SECONDS * 1000)
    with playwright.sync_playwright() as driver:
        # The browser resolves no name, so it can reach nothing but the node.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = driver.chromium.launch(executable_path=tool("chromium"), args=[offline])
        page = browser.new_page()
        page.set_default_timeout(DEADLINE_SECONDS * 1000)
        yield page
        browser.close()


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("The keyboard does not reach the element")


def activate(page, target):
    tab_to(page, target)
    with page.expect_navigation():
        page.keyboard.press("Enter")


@pytest.fixture
def demo(tmp_path):
    """`habitus demo`, staying up, with its files in `tmp_path / "demo"`."""
    (tmp_path / "demo").mkdir()
    command = [sys.executable, "-m", "service.cli", "demo", "--stay", "--no-browser"]
    environment = {**os.environ, "COLUMNS": "160", "TMPDIR": str(tmp_path / "demo")}
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        yield process
        process.terminate()


def test_from_the_demo_command_to_a_reviewed_flag(demo, page, tmp_path):
    shown = "".join(takewhile(lambda line: not line.startswith("Ctrl-C"), demo.stdout))
    assert "SYNTHETIC" in shown
    assert re.search(r"Weight +implausible +176 kg .* Looks like pounds", shown)
    assert shown.count("implausible") == 1

    page.goto(re.search(r"Dashboard: (\S+)", shown)[1])
    page.get_by_role("row").filter(has_text="Weight").get_by_role("link").first.click()
    expect(page.locator("output")).to_contain_text("L3")
    page.wait_for_function("() => document.querySelector('#viewer img').naturalWidth > 0")
    for tissue in ("Skeletal muscle", "Subcutaneous fat", "Visceral fat"):
        sizes = re.search(rf"{tissue} +(\d{{3}}[.\d]*) cm2 +(\d{{4}}[.\d]*) cm3", shown)
        row = page.get_by_role("row").filter(has_text=tissue)
        expect(row.get_by_role("cell")).to_have_text([f"{sizes[1]} cm²", f"{sizes[2]} cm³"])

    flag = page.get_by_role("region", name="Weight flag")
    expect(flag).to_contain_text("Looks like pounds")
    flag.get_by_label("Note").fill("The scale shows pounds")
    flag.get_by_role("button", name="Confirm").click()
    page.get_by_role("link", name="See the correction list").click()
    expect(page.get_by_role("row").filter(has_text="176 kg")).to_contain_text("scale shows pounds")

    assert list(tmp_path.glob("demo/habitus-demo-*/spool/*/*.dcm"))
    demo.send_signal(signal.SIGTERM)
    assert demo.wait(DEADLINE_SECONDS) == 0
    assert not list(tmp_path.glob("demo/habitus-demo-*"))


def test_from_the_first_screen_to_a_reviewed_flag_by_keyboard(run_site, page, tmp_path):
    complaints, requested = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requested.append(request.url))
    with run_site(scene.analyze) as site:
        page.goto(site.dashboard.login_url)
        expect(page.get_by_text("Waiting for the first study")).to_be_visible()
        assert "ticket" not in page.url

        storescu(site.node.port, *write_series(scene.series("a"), tmp_path / "in"))
        expect(page.get_by_role("row").filter(has_text="Weight")).to_contain_text("Done")
        activate(page, page.get_by_role("link", name="Phantom, Pat"))

        image, caption = page.get_by_alt_text("An axial slice"), page.locator("output")
        expect(caption).to_have_text("L3 · z 30.0 mm")
        page.wait_for_function("() => document.querySelector('#viewer img').naturalWidth === 560")
        tab_to(page, page.get_by_role("slider"))
        page.keyboard.press("ArrowRight")
        expect(caption).to_have_text("z 20.0 mm")
        with_overlay = image.get_attribute("src")
        tab_to(page, page.get_by_label("Overlay"))
        page.keyboard.press("Space")
        expect(image).not_to_have_attribute("src", with_overlay)

        flag = page.get_by_role("region", name="Weight flag")
        tab_to(page, flag.get_by_label("Note"))
        page.keyboard.type("The chart says 82 kg <b>")
        activate(page, flag.get_by_role("button", name="Confirm"))
        expect(flag).to_contain_text("Confirmed")
        expect(flag).to_contain_text("The chart says 82 kg <b>")

        activate(page, page.get_by_role("link", name="See the correction list"))
        tab_to(page, page.get_by_role("link", name="Export CSV"))
        with page.expect_download() as download:
            page.keyboard.press("Enter")
        with download.value.path().open(encoding="utf-8-sig", newline="") as file:
            [row] = csv.DictReader(file)
        assert (row["header"], row["note"]) == ("181.0", "The chart says 82 kg <b>")

        page.set_viewport_size({"width": 400, "height": 800})
        for path in ("/", "/studies/1", "/corrections", "/trends", "/queue"):
            page.goto(site.dashboard.url + path)
            assert page.evaluate("document.documentElement.scrollWidth") <= 400, path
        assert complaints == []
        assert [url for url in requested if not url.startswith((site.dashboard.url, "data:"))] == []

        activate(page, page.get_by_role("button", name="Sign out"))
        page.goto(f"{site.dashboard.url}/studies/1")
        page.get_by_label("Token").fill(site.dashboard.token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Phantom, Pat")).to_be_visible()
