from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from PIL import ImageDraw

from dicom_sr import (
    Check,
    Panel,
    ResultError,
    Tissue,
    Verdict,
    build_summary,
    describe_check,
    describe_flags,
    summary_picture,
)
from dicom_sr.canvas import Style
from dicom_sr.panel import draw_panel
from dicom_sr.tissues import TISSUE_RGB
from tests.dicom_sr import strategies
from tests.dicom_sr.samples import (
    COMPOSITION,
    PROVENANCE,
    SERIES_UID,
    header,
    save,
    study_result,
    through_file,
)
from tests.validators import assert_valid

AIR = np.full((40, 40), -1000, np.float32)
AXIAL = Panel(AIR, (1, 1), np.tile(np.arange(5, dtype=np.uint8).repeat(8), (40, 1)))
SAGITTAL = Panel(AIR, (3, 1), levels={"T12": 5, "L1": 12, "L3": 25, "L4": 32})


@pytest.fixture
def words(monkeypatch):
    """Draw a summary, and return the text that went onto it."""

    def draw(result, *panels):
        lines = []
        write = Style.write

        def record(style, draw: ImageDraw.ImageDraw, x, top, text, align="left"):
            lines.append(text)
            write(style, draw, x, top, text, align)

        monkeypatch.setattr(Style, "write", record)
        summary_picture(result, SERIES_UID, *panels)
        return lines

    return draw


def test_it_shows_flags_measures_notes_and_levels(words):
    lines = words(study_result(), AXIAL, SAGITTAL)
    assert {"151.2 cm²", "1500 cm³", "49.4 cm²/m²", "41 HU", "T12", "L3", "L4"} <= set(lines)
    text = " ".join(lines)
    assert (
        "the header says 181 kg; the images suggest 82.4 kg (64 to 103). Looks like pounds." in text
    )
    assert COMPOSITION.l3.notes[0] in text
    assert COMPOSITION.t12_l4.notes[0] in text
    assert "not a medical device" in text
    assert study_result().series[0].description not in text


def test_it_says_why_there_is_no_composition(words):
    composition = replace(COMPOSITION, l3=None, t12_l4=None, reason="L3 is not in view")
    lines = words(study_result(composition=composition))
    assert "Body composition: L3 is not in view" in lines
    assert "Skeletal muscle" not in lines


@pytest.mark.parametrize(
    ("verdict", "headline"),
    [
        (Verdict.PLAUSIBLE, "No checked header value disagrees with the images"),
        (Verdict.NOT_ASSESSED, "No header value could be compared with the images"),
    ],
)
def test_it_gives_the_all_clear_only_after_a_comparison(words, verdict, headline):
    result = study_result(composition=None)
    series = replace(result.series[0], checks={"sex": Check(verdict=verdict)})
    assert headline in words(replace(result, series=(series,)))


def test_series_with_the_same_flag_share_a_sentence():
    result = study_result()
    twice = replace(result, series=(result.series[0], replace(result.series[0], number=4)))
    (flag,) = describe_flags(twice)
    assert flag.endswith("(Series 3, Series 4)")


@pytest.mark.parametrize(("cm", "shown"), [(17200.0, "172 m"), (580.0, "5.8 m"), (172.0, "172 cm")])
def test_a_height_in_the_wrong_unit_is_shown_as_it_was_typed(cm, shown):
    check = Check(verdict=Verdict.IMPLAUSIBLE, header=cm, unit="cm")
    assert describe_check("height", check) == f"Height: the header says {shown}."


def test_the_picture_grows_with_its_notes_up_to_a_limit(words):
    result = replace(study_result(), notes=tuple(f"Note {n}. " + "word " * 60 for n in range(30)))
    assert summary_picture(result, SERIES_UID).height > 1800
    lines = words(result)
    assert "The structured report has 19 more." in lines
    assert "not a medical device" in lines[-2]


def test_a_panel_keeps_its_proportions_and_colours_its_tissues():
    assert draw_panel(SAGITTAL, (300, 300)).size == (100, 300)
    pixels = np.asarray(draw_panel(AXIAL, (40, 40)))
    assert not pixels[20, 4].any()
    for tissue in Tissue:
        np.testing.assert_allclose(
            pixels[20, 8 * tissue + 4], 0.65 * np.array(TISSUE_RGB[tissue]), atol=1
        )


def test_a_level_is_drawn_on_its_row():
    hu = AIR.copy()
    hu[25] = 2000
    result = study_result()
    pictures = [
        np.asarray(summary_picture(result, SERIES_UID, None, panel))
        for panel in (Panel(AIR, (3, 1)), Panel(hu, (3, 1)), Panel(AIR, (3, 1), levels={"L3": 25}))
    ]
    bright, line = (np.flatnonzero((other != pictures[0]).any(2)[:, 180]) for other in pictures[1:])
    assert line.mean() == pytest.approx(bright.mean(), abs=1.5)


@settings(max_examples=15)
@given(strategies.series)
def test_any_series_can_be_drawn(series):
    picture = summary_picture(
        replace(study_result(), series=(series,)), series.series_uid, AXIAL, SAGITTAL
    )
    assert (picture.mode, picture.width) == ("RGB", 1280)


def test_wrapped_text_fits_and_uses_only_glyphs_that_the_font_has():
    style = Style(17, (0, 0, 0))
    assert style.wrap("Zoë \u2013 山\n2 m²", 500) == ["Zoe - ? 2 m²"]
    lines = style.wrap("short " + "W" * 500, 200, max_lines=3)
    assert (len(lines), lines[0], lines[-1][-1]) == (3, "short", "…")
    assert max(map(style.width, lines)) <= 200


@pytest.mark.parametrize("composition", [COMPOSITION, None])
def test_the_secondary_capture_holds_the_picture(composition, tmp_path):
    panels = (AXIAL, SAGITTAL) if composition else ()
    picture = summary_picture(study_result(composition=composition), SERIES_UID, *panels)
    image = build_summary(picture, header(), PROVENANCE)
    np.testing.assert_array_equal(through_file(image).pixel_array, picture)
    assert_valid(save(image, tmp_path))


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(ResultError, match="not in the result"):
        summary_picture(study_result(), "2.25.1")
    with pytest.raises(ResultError, match="not on the grid"):
        summary_picture(study_result(), SERIES_UID, replace(AXIAL, hu=AIR[:9]))
