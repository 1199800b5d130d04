"""Open our objects in OHIF, from an Orthanc on loopback, and check what it draws.

python -m tests.viewers.ohif DIST IMAGES RESULTS SCREENSHOTS

DIST is the `dist` folder of the npm package @ohif/app, and RESULTS the folder in which
`habitus analyze IMAGES` put the study. The browser can reach nothing but that Orthanc.
"""

import hashlib
import json
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from playwright.sync_api import expect, sync_playwright
from pydicom import dcmread

from dicom_sr import read_sr
from dicom_sr.tissues import TISSUE_LABELS, TISSUE_RGB
from dicom_sr.wording import describe_composition, describe_flags
from service.imaging.files import find_files
from tests.peers import LOOPBACK, Orthanc, tool

_PATIENCE_MS = 300_000
# The SHA-256 of each label image that is not empty, by the UID of the image that it is drawn on.
_DRAWN = """async () => {
    const service = services.segmentationService;
    const [seg] = service.getSegmentations();
    const viewport = cornerstone.getEnabledElements()[0].viewport.id;
    const labels = {};
    for (const id of seg.representationData.Labelmap.imageIds) {
        const image = cornerstone.cache.getImage(id);
        const pixels = Uint8Array.from(image.getPixelData());
        const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", pixels));
        if (pixels.some(Boolean)) labels[image.referencedImageId.split("/").at(-3)] = [...digest];
    }
    const segments = Object.values(seg.segments).map(one => [
        one.label,
        service.getSegmentColor(viewport, seg.segmentationId, one.segmentIndex),
    ]);
    return {labels, segments};
}"""
_OVERLAID = """() => {
    const viewport = cornerstone.getEnabledElements()[0]?.viewport;
    return viewport?.getActors().length > 1 && viewport.viewportStatus === "rendered";
}"""
_RENDERED = """uid => {
    const viewport = cornerstone.getEnabledElements()[0]?.viewport;
    return viewport?.getCurrentImageId()?.includes(uid) && viewport.viewportStatus === "rendered";
}"""


def configuration(url):
    source = {
        "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
        "sourceName": "orthanc",
        "configuration": {
            "name": "orthanc",
            "qidoRoot": f"{url}/dicom-web",
            "wadoRoot": f"{url}/dicom-web",
            "imageRendering": "wadors",
            "thumbnailRendering": "wadors",
            "enableStudyLazyLoad": True,
            "bulkDataURI": {"enabled": True},
        },
    }
    return {
        "extensions": [],
        "modes": [],
        "dataSources": [source],
        "defaultDataSourceName": "orthanc",
        "disableConfirmationPrompts": True,
        "investigationalUseDialog": {"option": "never"},
        "maxNumberOfWebWorkers": 1,
    }


@contextmanager
def viewer(dist, url):
    """A page for which OHIF's files and Orthanc's DICOMweb share one origin."""

    def serve(route):
        path = urlsplit(route.request.url).path
        if not route.request.url.startswith(f"{url}/"):
            route.abort()
        elif path.startswith("/dicom-web/"):
            route.continue_()
        elif path == "/app-config.js":
            script = f"window.config = {json.dumps(configuration(url))}"
            route.fulfill(body=script, content_type="text/javascript")
        else:
            file = dist / path.lstrip("/")
            route.fulfill(path=file if file.is_file() else dist / "index.html")

    flags = [
        f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}",
        "--no-proxy-server",
        "--use-angle=swiftshader",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"), args=flags)
        context = browser.new_context(
            viewport={"width": 1500, "height": 950}, service_workers="block"
        )
        context.set_default_timeout(_PATIENCE_MS)
        context.route("**/*", serve)
        context.add_init_script("localStorage.setItem('shownTours', '[\"basicViewerTour\"]')")
        yield context.new_page()


def digests(seg):
    """As `_DRAWN` gives them, from the file."""
    labels = {}
    for mask, group in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        source = group.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        number = group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        labels.setdefault(source, np.zeros_like(mask))[mask > 0] = number
    return {uid: list(hashlib.sha256(image).digest()) for uid, image in labels.items()}


def check_sr(page, sr):
    result = read_sr(sr)
    lines = [*describe_flags(result), *describe_composition(result)]
    lines += [f"Area: {one.composition.l3.muscle_area_cm2:g} cm2" for one in result.series[:1]]
    for line in lines:
        shown = page.locator("[data-cy=viewport-pane]")
        expect(shown).to_contain_text(line, timeout=_PATIENCE_MS, use_inner_text=True)
    return "its flags and measures are shown as text"


def check_seg(page, seg):
    page.wait_for_function(_OVERLAID)
    drawn, expected = page.evaluate(_DRAWN), digests(seg)
    assert drawn["labels"] == expected
    assert drawn["segments"] == [[TISSUE_LABELS[t], [*rgb, 255]] for t, rgb in TISSUE_RGB.items()]
    return f"every label pixel of {len(expected)} slices lies on its image, named and coloured"


def check_summary(page, summary):
    page.wait_for_function(_RENDERED, arg=summary.SOPInstanceUID)
    return "it is drawn"


def main(dist, images, results, screenshots):
    screenshots.mkdir(parents=True, exist_ok=True)
    checks = {"sr": check_sr, "seg": check_seg, "summary": check_summary}
    with tempfile.TemporaryDirectory() as folder, Orthanc(folder, dicomweb=True) as pacs:
        pacs.upload(*find_files([images]), *results.glob("*.dcm"))
        with viewer(dist, pacs.url) as page:
            study_uid = dcmread(results / "sr.dcm").StudyInstanceUID
            page.goto(f"{pacs.url}/viewer?StudyInstanceUIDs={study_uid}")
            page.wait_for_function(f"window.cornerstone && ({_RENDERED})('')")
            for kind, check in checks.items():
                dataset = dcmread(results / f"{kind}.dcm")
                page.get_by_text(dataset.SeriesDescription).first.dblclick()
                try:
                    print(f"{kind}: {check(page, dataset)}")
                finally:
                    page.screenshot(path=screenshots / f"{kind}.png")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
