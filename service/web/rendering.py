"""Templates, and the formats that they use. Every value is escaped."""

import math
import re
from datetime import datetime
from importlib.metadata import version
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from dicom_sr import wording
from dicom_sr.checks import CHECKS
from dicom_sr.measures import RANGE_MEASURES, SLICE_MEASURES
from dicom_sr.results import Check
from dicom_sr.tissues import TISSUE_RGB
from service.node.ledger.schema import FINAL, State
from service.web.site import session_of, site_of

_MARGIN_PERCENT = 6


def person(name: str) -> str:
    """`Doe^Jane^^Dr` as `Doe, Jane Dr`, with each of the name's scripts in turn."""
    groups = [[part for part in group.split("^") if part] for group in name.split("=")]
    shown = [
        ", ".join(filter(None, (first, " ".join(rest)))) for first, *rest in filter(None, groups)
    ]
    return " / ".join(shown) or "No name"


def day(study_date: str) -> str:
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", study_date)


def moment(value: datetime) -> str:
    return f"{value.astimezone():%Y-%m-%d %H:%M}"


def percent(part: int, whole: int) -> str:
    share = 100 * part / whole if whole else 0
    if part in (0, whole):
        return f"{share:.0f}%"
    return "<0.1%" if share < 0.1 else f"{min(share, 99.9):.1f}%"


def axis_top(largest: float) -> float:
    """A round number, no smaller than `largest`, that halves well."""
    power = 10.0 ** math.floor(math.log10(max(largest, 1)))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= largest)


def places(check: Check) -> dict[str, float] | None:
    """Where a check's numbers lie along a bar, in percent. None if it has no interval."""
    if check.low is None or check.high is None or check.low >= check.high:
        return None
    values = {name: getattr(check, name) for name in ("low", "high", "estimate", "header")}
    numbers = {name: value for name, value in values.items() if isinstance(value, float)}
    room = (check.high - check.low) / 2
    first, last = (
        min(check.low - room, *numbers.values()),
        max(check.high + room, *numbers.values()),
    )
    scale = (100 - 2 * _MARGIN_PERCENT) / (last - first)
    return {name: round(_MARGIN_PERCENT + (at - first) * scale, 1) for name, at in numbers.items()}


def link(path: str, *given: dict[str, object], **changes: object) -> str:
    """A path with the query parameters that have a value."""
    merged = {key: value for some in (*given, changes) for key, value in some.items()}
    query = urlencode({key: value for key, value in merged.items() if value})
    return f"{path}?{query}" if query else path


_templates = Environment(
    loader=PackageLoader("service.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "zip": zip,
    "person": person,
    "day": day,
    "moment": moment,
    "thousands": "{:,}".format,
    "quantity": wording.format_value,
    "estimate": wording.format_estimate,
    "measure": wording.format_measure,
    "series_name": wording.series_name,
}
_templates.globals |= {
    "percent": percent,
    "axis_top": axis_top,
    "places": places,
    "link": link,
    "CHECKS": CHECKS,
    "DISCLAIMER": wording.DISCLAIMER,
    "FINAL": FINAL,
    "RANGE_MEASURES": RANGE_MEASURES,
    "SLICE_MEASURES": SLICE_MEASURES,
    "STATES": list(State),
    "TISSUE_RGB": TISSUE_RGB,
    "VERDICT_LABELS": wording.VERDICT_LABELS,
    "VERSION": version("habitus"),
}


def page(request: Request, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    html = _templates.get_template(template).render(
        request=request, session=session_of(request), node=site_of(request).node, **values
    )
    return HTMLResponse(html, status)
