"""One picture of a result, for the many viewers that show neither SR nor SEG."""

from collections.abc import Iterator, Sequence

from PIL import Image, ImageDraw

from dicom_sr import codes
from dicom_sr.canvas import Style
from dicom_sr.checks import CHECKS
from dicom_sr.errors import ResultError
from dicom_sr.measures import RANGE_MEASURES, SLICE_MEASURES
from dicom_sr.panel import BONE_WINDOW_HU, SOFT_TISSUE_WINDOW_HU, Panel, draw_panel
from dicom_sr.provenance import PRODUCT
from dicom_sr.results import (
    Composition,
    MuscularFat,
    SeriesResult,
    StudyResult,
    Verdict,
)
from dicom_sr.tissues import TISSUE_RGB
from dicom_sr.wording import (
    DISCLAIMER,
    VERDICT_LABELS,
    describe_flags,
    format_estimate,
    format_measure,
    format_value,
    series_name,
)

_WIDTH, _MARGIN, _GAP = 1280, 32, 16
_RIGHT = _WIDTH - _MARGIN
_PANEL_HEIGHT, _AXIAL_WIDTH, _SAGITTAL_WIDTH = 440, 480, 264
_MAX_FLAGS, _MAX_NOTES = 12, 16
_DRAWN_LEVELS = ("T12", "L3", "L4")

_BACKGROUND, _CARD, _RULE = (16, 20, 26), (27, 33, 42), (52, 61, 74)
_WHITE, _GREY, _AMBER, _BLUE = (236, 240, 245), (158, 169, 184), (255, 184, 64), (125, 196, 240)
_TITLE, _LEAD, _BODY = Style(30, _WHITE), Style(20, _WHITE), Style(17, _WHITE)
_MUTED, _SMALL = Style(17, _GREY), Style(14, _GREY)
_VERDICT_STYLES = {
    Verdict.PLAUSIBLE: Style(17, _BLUE),
    Verdict.IMPLAUSIBLE: Style(17, _AMBER),
    Verdict.MISSING: _BODY,
    Verdict.NOT_ASSESSED: _MUTED,
}


class _Page:
    """A picture that is filled from the top, and grows as needed."""

    def __init__(self) -> None:
        self.image = Image.new("RGB", (_WIDTH, 1200), _BACKGROUND)
        self.draw = ImageDraw.Draw(self.image)
        self.y = _MARGIN

    def take(self, height: int) -> int:
        """Claim the next `height` rows, and return the first of them."""
        top = self.y
        self.y += height
        if self.y > self.image.height:
            taller = Image.new("RGB", (_WIDTH, 2 * self.y), _BACKGROUND)
            taller.paste(self.image)
            self.image, self.draw = taller, ImageDraw.Draw(taller)
        return top

    def paragraph(self, text: str, style: Style) -> None:
        for line in style.wrap(text, _RIGHT - _MARGIN):
            top = self.take(style.line_height)
            style.write(self.draw, _MARGIN, top, line)

    def rule(self, space: int = 0) -> None:
        y = self.take(2 * space + 1) + space
        self.draw.line((_MARGIN, y, _RIGHT, y), _RULE)


def summary_picture(
    result: StudyResult, series_uid: str, axial: Panel | None = None, sagittal: Panel | None = None
) -> Image.Image:
    """The study's flags, with one series' images, measures and checks. It names no patient."""
    series = next((item for item in result.series if item.series_uid == series_uid), None)
    if series is None:
        raise ResultError("The series to summarize is not in the result")
    page = _Page()
    _heading(page, series)
    _flags(page, result)
    _images_and_measures(page, series.composition, axial, sagittal)
    _checks(page, series)
    if notes := _limit(list(dict.fromkeys(_notes(result, series))), _MAX_NOTES):
        page.take(_GAP)
        page.paragraph("Notes", _SMALL)
        for note in notes:
            page.paragraph(note, _BODY)
    _footer(page, series)
    return page.image.crop((0, 0, _WIDTH, page.y + page.y % 2))


def _limit(lines: list[str], count: int) -> list[str]:
    if len(lines) <= count:
        return lines
    return [*lines[:count], f"The structured report has {len(lines) - count} more."]


def _heading(page: _Page, series: SeriesResult) -> None:
    top = page.take(_TITLE.line_height + _GAP)
    _TITLE.write(page.draw, _MARGIN, top, PRODUCT)
    subject = "Header check and body composition" if series.composition else "Header check"
    _MUTED.write(page.draw, _MARGIN + _TITLE.width(PRODUCT) + _GAP, top + 13, subject)
    name = " · ".join(filter(None, (series.modality, series_name(series))))
    _MUTED.write(page.draw, _RIGHT, top + 13, _MUTED.wrap(name, 400, 1)[0], "right")


def _flags(page: _Page, result: StudyResult) -> None:
    flags = describe_flags(result)
    verdicts = {check.verdict for series in result.series for check in series.checks.values()}
    if flags:
        colour, headline = _AMBER, "Header values to review"
    elif Verdict.PLAUSIBLE in verdicts:
        colour, headline = _BLUE, "No checked header value disagrees with the images"
    else:
        colour, headline = _GREY, "No header value could be compared with the images"
    left = _MARGIN + 22
    lines = [line for flag in _limit(flags, _MAX_FLAGS) for line in _BODY.wrap(flag, _RIGHT - 70)]
    height = 26 + _LEAD.line_height + len(lines) * _BODY.line_height
    top = page.take(height + _GAP)
    page.draw.rectangle((_MARGIN, top, _RIGHT, top + height), _CARD)
    page.draw.rectangle((_MARGIN, top, _MARGIN + 4, top + height), colour)
    Style(_LEAD.size, colour).write(page.draw, left, top + 13, headline)
    for row, line in enumerate(lines):
        _BODY.write(page.draw, left, top + 15 + _LEAD.line_height + row * _BODY.line_height, line)


def _images_and_measures(
    page: _Page, composition: Composition | None, axial: Panel | None, sagittal: Panel | None
) -> None:
    measured = composition if composition and (composition.l3 or composition.t12_l4) else None
    if not (measured or axial or sagittal):
        return
    top = page.take(_PANEL_HEIGHT + _GAP)
    left = _MARGIN
    # Without a table, the images share its room.
    spare = 0 if measured else _RIGHT - _MARGIN - _AXIAL_WIDTH - _SAGITTAL_WIDTH - _GAP
    if axial:
        width = _AXIAL_WIDTH + spare // 2 if measured or sagittal else _RIGHT - left
        _panel(page, axial, left, top, width, SOFT_TISSUE_WINDOW_HU)
        caption = "Axial, L3" if measured and measured.l3 else "Axial"
        _caption(page, left + 8, top + 8, caption, _SMALL)
        left += width + _GAP
    if sagittal:
        width = _SAGITTAL_WIDTH if measured else _RIGHT - left
        _panel(page, sagittal, left, top, width, BONE_WINDOW_HU)
        _caption(page, left + width - 68, top + 8, "Sagittal", _SMALL)
        left += width + _GAP
    if measured:
        _measures(page, measured, left, top)


def _panel(
    page: _Page, panel: Panel, left: int, top: int, width: int, window_hu: tuple[float, float]
) -> None:
    page.draw.rectangle((left, top, left + width - 1, top + _PANEL_HEIGHT - 1), (0, 0, 0))
    image = draw_panel(panel, (width, _PANEL_HEIGHT), window_hu)
    x, y = left + (width - image.width) // 2, top + (_PANEL_HEIGHT - image.height) // 2
    page.image.paste(image, (x, y))
    rows = panel.hu.shape[0]
    for name in _DRAWN_LEVELS:
        if 0 <= (row := panel.levels.get(name, -1) + 0.5) <= rows:
            line_y = y + round(row * image.height / rows)
            colour = _AMBER if name == "L3" else _BLUE
            page.draw.line((x, line_y, x + image.width - 1, line_y), colour, 2)
            label_top = min(max(line_y - 10, top), top + _PANEL_HEIGHT - 21)
            _caption(page, x, label_top, name, Style(14, colour))


def _caption(page: _Page, x: int, top: int, text: str, style: Style) -> None:
    page.draw.rectangle((x, top, x + style.width(text) + 10, top + style.line_height), (0, 0, 0))
    style.write(page.draw, x + 5, top + 1, text)


def _measures(page: _Page, composition: Composition, left: int, top: int) -> None:
    draw = page.draw
    draw.rectangle((left, top, _RIGHT, top + _PANEL_HEIGHT - 1), _CARD)
    left += _GAP
    columns = (
        ("At L3", _RIGHT - 128, composition.l3, SLICE_MEASURES),
        ("T12 to L4", _RIGHT - _GAP, composition.t12_l4, RANGE_MEASURES),
    )
    _LEAD.write(draw, left, top + 14, "Body composition")
    for title, right, values, _ in columns:
        marked = values is not None and values.notes
        _SMALL.write(draw, right, top + (10 if marked else 20), title, "right")
        if marked:
            Style(_SMALL.size, _AMBER).write(draw, right, top + 29, "see notes", "right")
    for row, measure in enumerate(SLICE_MEASURES):
        y = top + 58 + row * 54
        draw.line((left, y, _RIGHT - _GAP, y), _RULE)
        y += 15
        if measure.tissue and measure.concept == codes.AREA:
            draw.rounded_rectangle((left, y + 4, left + 14, y + 18), 3, TISSUE_RGB[measure.tissue])
            _BODY.write(draw, left + 24, y, measure.label)
        else:
            _BODY.write(draw, left, y, measure.label)
        for _, right, values, measures in columns:
            if row < len(measures):
                text = format_measure(values, measures[row])
                (_BODY if text else _MUTED).write(draw, right, y, text or "-", "right")


def _checks(page: _Page, series: SeriesResult) -> None:
    if not series.checks:
        return
    edges = (_MARGIN, 220, 390, 640, 810, _RIGHT + _GAP)

    def row(cells: Sequence[tuple[str, Style]]) -> None:
        wrapped = [
            style.wrap(text, right - left - _GAP, 3)
            for (text, style), left, right in zip(cells, edges, edges[1:], strict=False)
        ]
        top = page.take(10 + max(map(len, wrapped)) * _BODY.line_height)
        for lines, (_, style), left in zip(wrapped, cells, edges, strict=False):
            for index, line in enumerate(lines):
                y = top + 5 + index * _BODY.line_height + _BODY.size - style.size
                style.write(page.draw, left, y, line)

    row([(title, _SMALL) for title in ("Check", "Header", "From the images", "Verdict", "Reason")])
    for name, kind in CHECKS.items():
        if check := series.checks.get(name):
            page.rule()
            header = "-" if check.header is None else format_value(check.header, check.unit)
            texts = (kind.label, header, format_estimate(check) or "-")
            verdict = (VERDICT_LABELS[check.verdict], _VERDICT_STYLES[check.verdict])
            reason = (check.reason or "", _SMALL)
            row([*((text, _BODY) for text in texts), verdict, reason])


def _notes(result: StudyResult, series: SeriesResult) -> Iterator[str]:
    if series.reason:
        yield f"This series: {series.status}. {series.reason}"
    if composition := series.composition:
        if composition.reason:
            yield f"Body composition: {composition.reason}"
        at_l3, in_range = (one.notes if one else () for one in (composition.l3, composition.t12_l4))
        for note in (*at_l3, *in_range):
            sites = (("L3", at_l3), ("T12 to L4", in_range))
            yield f"{' and '.join(site for site, notes in sites if note in notes)}: {note}"
        if (l3 := composition.l3) and l3.smi_cm2_m2 is not None and l3.height_m is not None:
            source = f" from the {l3.height_source}" if l3.height_source else ""
            yield f"The muscle index uses a height of {format_value(l3.height_m, 'm')}{source}."
        if composition.muscular_fat is not MuscularFat.APART:
            rule = codes.MUSCULAR_FAT_RULES[composition.muscular_fat].meaning
            yield f"{codes.MUSCULAR_FAT_RULE.meaning} {rule.lower()}."
    if size := series.body_size:
        yield (
            f"BMI {format_value(size.bmi_kg_m2, 'kg/m²')} and body surface area "
            f"{format_value(size.bsa_m2, 'm²')}, with weight from the {size.weight_source} "
            f"and height from the {size.height_source}."
        )
    yield from series.notes
    yield from result.notes


def _footer(page: _Page, series: SeriesResult) -> None:
    page.rule(_GAP)
    page.paragraph(DISCLAIMER, _MUTED)
    if models := ", ".join(f"{model.name} {model.version}" for model in series.models):
        page.paragraph(f"Models: {models}", _SMALL)
    page.take(_MARGIN - 8)
