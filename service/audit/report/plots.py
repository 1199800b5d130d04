"""The report's plots, each an SVG image in a data URL. Text in an image cannot become markup."""

import base64
import io
import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, PercentFormatter

from dicom_sr.checks import CHECKS
from dicom_sr.results import Verdict
from service.audit.report.agreement import Agreement
from service.audit.report.cohort import MEASURES, Spread
from service.audit.report.jumps import month_number
from service.audit.report.placeholders import HEAVIEST_KG
from service.audit.report.rates import Rate, Rates

_INK, _MUTED, _LINE = "#17202c", "#586577", "#e0e5ec"
_BLUE, _PALE_BLUE, _ORANGE, _GREY = "#145c9e", "#b3d4f2", "#d9820a", "#8590a0"
_WIDTH_INCHES = 11.0
_COLUMNS = 3
_MOST_PERIODS = 60
_MOST_SCANNERS = 20
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "habitus",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": _INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.edgecolor": _GREY,
    "axes.labelcolor": _MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": _LINE,
    "xtick.color": _MUTED,
    "ytick.color": _MUTED,
    "legend.frameon": False,
    "figure.constrained_layout.h_pad": 0.08,
}


@contextmanager
def style() -> Iterator[None]:
    """Plots are made inside this block."""
    with matplotlib.rc_context(_STYLE):
        yield


def _panels(count: int, row_inches: float, columns: int = _COLUMNS) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(_WIDTH_INCHES, rows * row_inches), dpi=72, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def _url(figure: Figure) -> str:
    svg = io.StringIO()
    # `savefig` would draw everything twice, the first time only to lay it out.
    canvas: Any = FigureCanvasSVG(figure)
    canvas.print_svg(svg, metadata={"Date": None, "Creator": None})
    text = re.sub(r"'DejaVu Sans'[^;\"]*", "system-ui, sans-serif", svg.getvalue())
    return "data:image/svg+xml;base64," + base64.b64encode(text.encode()).decode()


def _printable(text: str) -> str:
    """A control character would make the image invalid XML."""
    return "".join(character if character.isprintable() else "?" for character in text)


class Periods:
    """Months, or else quarters or years where there would be too many to tell apart."""

    def __init__(self, months: Sequence[str]) -> None:
        first, last = (month_number(pick(months)) for pick in (min, max))
        steps = {1: "month", 3: "quarter", 12: "year"}
        self._step = next((one for one in steps if last - first < _MOST_PERIODS * one), 12)
        self.name = steps[self._step]
        if last - first >= _MOST_PERIODS * 12:
            # A stray date, such as 1900, must not squeeze the others into a corner.
            numbers = sorted({month_number(month) // 12 for month in months})
        else:
            numbers = list(range(first // self._step, last // self._step + 1))
        self._numbers = numbers
        self.count = len(numbers)

    def shares(self, by_month: Mapping[str, Rate], verdict: str) -> Any:
        """NaN for a period without studies."""
        counts = np.zeros((2, self.count))
        for month, rate in by_month.items():
            at = self._numbers.index(month_number(month) // self._step)
            counts[:, at] += getattr(rate, verdict), rate.studies
        return counts[0] / np.where(counts[1], counts[1], np.nan)

    def label(self, axes: Axes, most: int) -> None:
        ticks = range(0, self.count, math.ceil(self.count / most))
        axes.set_xticks(ticks, [self._name(self._numbers[at]) for at in ticks])
        axes.set_xlim(-0.6, self.count - 0.4)

    def _name(self, number: int) -> str:
        year, month = divmod(number * self._step, 12)
        return {1: f"{year}-{month + 1:02}", 3: f"{year} Q{month // 3 + 1}", 12: f"{year}"}[
            self._step
        ]


def over_time(rates: Rates, periods: Periods, verdict: str) -> str | None:
    fields = rates.fields_with(verdict)
    if not fields:
        return None
    figure, panels = _panels(len(fields), 1.8)
    colour = _ORANGE if verdict == Verdict.IMPLAUSIBLE else _GREY
    for name, axes in zip(fields, panels, strict=True):
        by_month = {month: some[name] for month, some in rates.by_month.items() if name in some}
        shares = periods.shares(by_month, verdict)
        axes.plot(shares, color=colour, marker="o", markersize=3, linewidth=1.4, clip_on=False)
        axes.set_title(CHECKS[name].label)
        axes.set_ylim(0, min(max(np.nan_to_num(shares).max() * 1.15, 0.05), 1))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        periods.label(axes, 12 // min(len(fields), _COLUMNS))
    return _url(figure)


def scanners_over_time(rates: Rates, periods: Periods) -> str | None:
    flagged = Counter[str]()
    for (scanner, _), reasons in rates.reasons.items():
        if scanner in rates.scanner_months:
            flagged[scanner] += reasons.total()
    names = [scanner for scanner, _ in flagged.most_common(_MOST_SCANNERS)]
    if not names:
        return None
    shares = [periods.shares(rates.scanner_months[name], Verdict.IMPLAUSIBLE) for name in names]
    figure, [axes] = _panels(1, 0.9 + 0.26 * len(names), columns=1)
    colours = LinearSegmentedColormap.from_list("flags", ["#e2effb", "#f6b654", "#8a4a00"])
    edges = np.arange(periods.count + 1) - 0.5, np.arange(len(names) + 1) - 0.5
    top = max(float(np.nanmax(shares)), 0.1)
    mesh = axes.pcolormesh(*edges, shares, cmap=colours, vmin=0, vmax=top, edgecolors="white")
    labels = [_printable(name if len(name) < 45 else f"{name[:43]}…") for name in names]
    axes.set_yticks(range(len(names)), labels)
    axes.invert_yaxis()
    axes.grid(visible=False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    periods.label(axes, 9)
    bar = figure.colorbar(mesh, format=PercentFormatter(1, decimals=0), pad=0.01, fraction=0.02)
    cast(Any, bar.outline).set_visible(False)
    return _url(figure)


def header_against_estimate(agreement: Agreement) -> str | None:
    names = [name for name in CHECKS if any(name == key[0] for key in agreement.points)]
    if not names:
        return None
    figure, panels = _panels(len(names), 4.0)
    figure.set_figwidth(min(5.0 * len(names), _WIDTH_INCHES))
    for name, axes in zip(names, panels, strict=True):
        everything = []
        for verdict, colour in ((Verdict.PLAUSIBLE, _BLUE), (Verdict.IMPLAUSIBLE, _ORANGE)):
            if points := agreement.points.get((name, verdict)):
                everything += points
                label = f"{verdict.capitalize()} ({agreement.seen[name, verdict]:,})"
                x, y = zip(*points, strict=True)
                many = len(points) > 300
                axes.plot(
                    x, y, "o", ms=3 if many else 5, mew=0, alpha=0.4 if many else 0.8,
                    color=colour, label=label,
                )  # fmt: skip
        estimates, headers = np.array(everything).T
        ends = [estimates.min(), estimates.max()]
        axes.plot(ends, ends, color=_INK, linewidth=0.8, label="Equal")
        if headers.min() > 0 and headers.max() > 8 * headers.min():
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
            axes.yaxis.set_minor_formatter(NullFormatter())
        kind = CHECKS[name]
        axes.set(title=kind.label, xlabel=f"Estimate, {kind.unit}", ylabel=f"Header, {kind.unit}")
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0.1,
                    handlelength=1, handletextpad=0.3, columnspacing=0.8, fontsize=8)  # fmt: skip
    return _url(figure)


def weights(histogram: Mapping[int, int], suspects: Sequence[float]) -> str | None:
    if not histogram:
        return None
    figure, [axes] = _panels(1, 2.3, columns=1)
    marked = {min(round(weight), HEAVIEST_KG) for weight in suspects}
    colours = [_ORANGE if kg in marked else _BLUE for kg in histogram]
    axes.bar(list(histogram), list(histogram.values()), color=colours)
    ticks = range(0, HEAVIEST_KG + 1, 20)
    axes.set_xticks(ticks, [*map(str, ticks[:-1]), f"{HEAVIEST_KG}+"])
    axes.set(xlabel="Weight in the header, kg", ylabel="Patients", xlim=(-2, HEAVIEST_KG + 2))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    return _url(figure)


def boxes(spreads: Mapping[str, Mapping[str, Spread]]) -> str | None:
    if not spreads:
        return None
    figure, panels = _panels(len(spreads), 2.3)
    shares = {"whislo": 0.05, "q1": 0.25, "med": 0.5, "q3": 0.75, "whishi": 0.95}
    for (column, groups), axes in zip(spreads.items(), panels, strict=True):
        width = 46 // len(groups)
        stats = [
            {name: spread.quantile(share) for name, share in shares.items()}
            | {"label": f"{_wrapped(group, width)}\nn={spread.count:,}"}
            for group, spread in groups.items()
        ]
        line = {"color": _BLUE}
        axes.bxp(
            stats,
            showfliers=False,
            showcaps=False,
            patch_artist=True,
            widths=min(0.16 * len(groups), 0.55),
            boxprops={"facecolor": _PALE_BLUE, "edgecolor": _BLUE},
            medianprops=line | {"linewidth": 2},
            whiskerprops=line,
        )
        axes.set_title(MEASURES[column])
        axes.tick_params("x", labelsize=7.5, length=0)
    return _url(figure)


def _wrapped(text: str, width: int) -> str:
    return textwrap.fill(_printable(text), width, max_lines=3, placeholder="…")
