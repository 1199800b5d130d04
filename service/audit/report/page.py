"""`report.html`: one page that loads nothing and runs nothing."""

import threading
import warnings
from collections import Counter
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from dicom_sr.checks import CHECKS
from dicom_sr.results import Verdict
from dicom_sr.wording import DISCLAIMER, format_value
from service.audit.finding import SearchReport
from service.audit.options import Audit
from service.audit.report import agreement, cohort, jumps, plots, rates
from service.audit.report.tally import Tally
from service.node.peers import DicomWebDestination

_GROUPINGS = ("age", "sex", "ethnic group")
_MOST_HEADER_CLASSES = 8
# Matplotlib's settings belong to the process, and a node can run two audits at once.
_plotting = threading.Lock()


def render(audit: Audit, tally: Tally, search: SearchReport, pending: int) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"n": "{:,}".format, "percent": _percent, "value": format_value}
    months = sorted(tally.rates.by_month)
    periods = plots.Periods(months) if months else None
    placeholders = tally.placeholders.found()
    # The browser sets the text, so it does not matter which glyphs matplotlib's font lacks.
    warnings.filterwarnings("ignore", "Glyph .* missing from font")
    with _plotting, plots.style():
        images = {
            "missing": periods and plots.over_time(tally.rates, periods, Verdict.MISSING),
            "implausible": periods and plots.over_time(tally.rates, periods, Verdict.IMPLAUSIBLE),
            "scanners": periods and plots.scanners_over_time(tally.rates, periods),
            "agreement": plots.header_against_estimate(tally.agreement),
            "weights": plots.weights(
                tally.placeholders.histogram, [one.weight for one in placeholders]
            ),
            **{by: plots.boxes(tally.cohort.spreads(by)) for by in _GROUPINGS},
        }
    return environment.get_template("report.html").render(
        audit=audit,
        source=_source(audit),
        tally=tally,
        search=search,
        pending=pending,
        months=months,
        period=periods.name if periods else "month",
        placeholders=placeholders,
        images=images,
        groupings=_GROUPINGS,
        findings=sorted(tally.rates.reasons.items(), key=lambda one: (-one[1].total(), one[0])),
        classes={name: _cross_table(pairs) for name, pairs in tally.agreement.classes.items()},
        made=datetime.now(),
        version=version("habitus"),
        CHECKS=CHECKS,
        DISCLAIMER=DISCLAIMER,
        ANY=rates.ANY,
        MOST_POINTS=agreement.MOST_POINTS,
        cohort=cohort,
        jumps=jumps,
    )


def _percent(count: int, total: int) -> str:
    """Neither a few nor nearly all are rounded to none or all."""
    share = 100 * count / total
    if count in (0, total) or 10 <= share < 99.5:
        return f"{share:.0f}%"
    return "<0.1%" if share < 0.1 else f"{min(share, 99.9):.1f}%"


def _source(audit: Audit) -> str:
    """A folder's name can identify a patient, and a URL's query can hold a token."""
    address = audit.address
    if isinstance(address, Path):
        return "A folder" if audit.pseudonym_key else str(address)
    return (
        audit.source.partition("?")[0] if isinstance(address, DicomWebDestination) else audit.source
    )


def _cross_table(pairs: Counter[tuple[str, str]]) -> tuple[list[str], dict[str, list[int]]]:
    """The estimates, and for the commonest header values how often each was made."""
    headers, estimates = Counter[str](), sorted({estimate for _, estimate in pairs})
    for (header, _), count in pairs.items():
        headers[header] += count
    return estimates, {
        header: [pairs[header, estimate] for estimate in estimates]
        for header, _ in headers.most_common(_MOST_HEADER_CLASSES)
    }
