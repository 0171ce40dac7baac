"""What the report's charts share. Draw and save them inside `styled()`."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

import matplotlib.style
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from suites.core.metrics import Metric
from suites.reporting.comparison import Comparison
from suites.reporting.formats import printable
from suites.reporting.rows import ResultRow

T = TypeVar("T")
# The keywords of a line in Matplotlib.
Style = dict[str, Any]

# In inches. Any wider, a chart's text would be too small on a phone. The second width fits one of
# a paper's two columns.
WIDTH, COLUMN_WIDTH = 4.3, 3.2
MAX_ROWS, MAX_LINES, MAX_LETTERS = 80, 20, 30
INK, GREY, ACCENT = "#1f5fa8", "#777777", "#d1600a"
MARKERS = "osD^vPX"
TICK_STEPS = (1, 2, 5, 10)
CHART_STYLE = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ebebeb",
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    # Names come from users' files, and `$` in one is not mathematics.
    "text.parse_math": False,
}
# Text stays text, publishers refuse Type 3 fonts, and a rebuild gives the same bytes.
FILE_STYLE = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "thetasx"}


class Chart(NamedTuple):
    """A figure with its caption. One for a paper has a `subject`, which says what it shows."""

    name: str
    figure: Figure
    caption: str
    subject: str = ""


def styled(*, plain: bool = False) -> AbstractContextManager[None]:
    """Set the user's own style aside. `plain` is for a figure with a look of its own."""
    return matplotlib.style.context(["default", FILE_STYLE, {} if plain else CHART_STYLE])


def short(label: str) -> str:
    """Return the label, without its middle if it is too long."""
    half, label = MAX_LETTERS // 2, printable(label)
    return label if len(label) <= MAX_LETTERS else f"{label[: half - 1]}…{label[-half:]}"


def row_label(row: ResultRow) -> str:
    """Name a row in a chart, with the trials that it lost."""
    return row.marked(short(row.label))


def score_label(part: str, metric: Metric) -> str:
    """Name an axis of scores, such as "test accuracy (%)"."""
    label = f"{part} {metric.title}"
    return f"{label} ({metric.unit})" if metric.share else label


def left_out(shown: int, total: int, things: str = "") -> str:
    """Return what a caption adds if not everything is drawn."""
    count = f"{total:,} {things}".strip()
    return f" Only the first {shown} of {count} are drawn." if shown < total else ""


def forest(labels: Sequence[str], title: str) -> tuple[Figure, Axes]:
    """Start a forest plot, which has a line for each label, from the top down."""
    figure = Figure((WIDTH, 0.8 + 0.22 * len(labels)), layout="constrained")
    ax = figure.add_subplot()
    ax.set_yticks(range(len(labels)), labels)
    ax.set(ylim=(len(labels) - 0.3, -0.6), xlabel=textwrap.fill(title, 42))
    ax.tick_params(axis="y", length=0)
    return figure, ax


def legend(figure: Figure, keys: Sequence[tuple[str, Style]]) -> None:
    """Add a legend below the figure, and make the figure taller to hold it."""
    handles = [Line2D([], [], **style) for _, style in keys]
    longest = max((len(label) for label, _ in keys), default=0)
    columns = max(1, min(len(keys), int(17 * figure.get_figwidth()) // (longest + 8)))
    drawn = figure.legend(
        handles, ["x"] * len(keys), loc="outside lower center", ncols=columns, columnspacing=1.2
    )
    # Matplotlib would drop a label that starts with an underscore.
    for text, (label, _) in zip(drawn.get_texts(), keys, strict=True):
        text.set_text(label)
    figure.set_figheight(figure.get_figheight() + 0.17 * math.ceil(len(keys) / columns))


def line_styles(keys: Sequence[T]) -> dict[T, Style]:
    """Give each of the first `MAX_LINES` keys a style: ten are dark, and ten light and dashed."""
    colours = colormaps["tab20"]  # each dark colour is followed by its light one
    return {
        key: {
            "color": colours(n % 10 * 2 + n // 10),
            "marker": MARKERS[n % len(MARKERS)],
            "linestyle": "-" if n < 10 else "--",
        }
        for n, key in enumerate(keys[:MAX_LINES])
    }


def row_styles(comparison: Comparison) -> dict[ResultRow, Style]:
    """Style the best rows in the order of the command, so that colours hold across data sets."""
    best = list(dict.fromkeys([*comparison.ranked, *comparison.scored]))[:MAX_LINES]
    in_order = []
    for row in comparison.rows:
        in_order += [comparison.chosen.get(row, row), row]
    return line_styles([row for row in dict.fromkeys(in_order) if row in best])


def choose_scale(ax: Axes, which: str, values: Sequence[float]) -> None:
    """Make the "x" or "y" axis logarithmic if the values span a wide range.

    Its ticks are plain numbers, since mathematics is off.
    """
    axis = ax.xaxis if which == "x" else ax.yaxis
    ratio = max(values) / min(values) if min(values) > 0 else 1
    if ratio > 8:
        ax.set(**{f"{which}scale": "log"})
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3) if ratio < 100 else (1,), numticks=7))
        axis.set_minor_formatter(ticker.NullFormatter())
    else:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=TICK_STEPS))
    axis.set_major_formatter(lambda tick, _: f"{tick:,.0f}" if abs(tick) >= 1000 else f"{tick:g}")
