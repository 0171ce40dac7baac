"""What the report's charts share. Draw and save them inside `styled()`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

from matplotlib import colormaps, style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from suites.core.metrics import Metric
from suites.reporting.formats import printable

T = TypeVar("T")

# Inches: the text width of a two-column paper.
WIDTH = 7.0
MAX_ROWS, MAX_LINES, MAX_LETTERS, MAX_POINTS = 80, 20, 36, 400
INK, GREY, ACCENT = "#1f5fa8", "#777777", "#d1600a"
LOOK = {
    "font.size": 8, "axes.spines.top": False, "axes.spines.right": False, "axes.grid": True,
    "axes.axisbelow": True, "axes.formatter.useoffset": False, "grid.color": "#ebebeb",
    "legend.frameon": False, "lines.linewidth": 1.2, "lines.markersize": 4.5,
    # Names come from users' files, and `$` in one is not mathematics.
    "text.parse_math": False,
}  # fmt: skip
# Text stays text, publishers refuse Type 3 fonts, and a rebuild gives the same bytes.
FILES = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "thetasx"}
STEPS = (1, 2, 5, 10)


class Chart(NamedTuple):
    name: str
    figure: Figure
    caption: str


def styled(*, plain: bool = False) -> AbstractContextManager[None]:
    """The user's own style is set aside. `plain` is for a figure with a look of its own."""
    return style.context(["default", FILES, {} if plain else LOOK])


def short(label: str) -> str:
    half, label = MAX_LETTERS // 2, printable(label)
    return label if len(label) <= MAX_LETTERS else f"{label[: half - 1]}…{label[-half:]}"


def cut(shown: int, total: int) -> str:
    return f" Only the first {shown} of {total:,} are drawn." if shown < total else ""


def forest(labels: Sequence[str], title: str) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, 0.8 + 0.22 * len(labels)), layout="constrained")
    ax = figure.add_subplot()
    ax.set_yticks(range(len(labels)), labels)
    ax.set(ylim=(len(labels) - 0.3, -0.6), xlabel=title)
    ax.tick_params(axis="y", length=0)
    return figure, ax


def legend(figure: Figure, keys: Sequence[tuple[str, dict[str, Any]]]) -> None:
    handles = [Line2D([], [], **look) for _, look in keys]
    longest = max(len(label) for label, _ in keys)
    columns = max(1, min(len(keys), 105 // (longest + 8)))
    drawn = figure.legend(handles, ["x"] * len(keys), loc="outside lower center", ncols=columns)
    # Matplotlib would drop a label that starts with an underscore.
    for text, (label, _) in zip(drawn.get_texts(), keys, strict=True):
        text.set_text(label)
    figure.set_figheight(figure.get_figheight() + 0.17 * -(-len(keys) // columns))


def quantity(part: str, metric: Metric) -> str:
    return f"{part} {metric.title}" + f" ({metric.unit})" * metric.share


def looks(things: Sequence[T]) -> dict[T, dict[str, Any]]:
    """Up to `MAX_LINES` colours: ten dark ones, then ten that are light and dashed."""
    markers, colours = itertools.cycle("osD^vPX"), colormaps["tab20"]
    return {
        thing: {
            "color": colours(n % 10 * 2 + n // 10),
            "marker": marker,
            "linestyle": "-" * (1 + n // 10),
        }
        for (n, thing), marker in zip(enumerate(things[:MAX_LINES]), markers, strict=False)
    }


def logarithmic(ax: Axes, which: str, values: Sequence[float]) -> None:
    """If the values span a wide range. The ticks are plain numbers, since mathematics is off."""
    axis = ax.xaxis if which == "x" else ax.yaxis
    if min(values) > 0 and (span := max(values) / min(values)) > 8:
        ax.set(**{f"{which}scale": "log"})
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3) if span < 100 else (1,), numticks=7))
        axis.set_minor_formatter(ticker.NullFormatter())
    else:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=STEPS))
    axis.set_major_formatter(lambda v, _: f"{v:,.0f}" if abs(v) >= 1000 else f"{v:g}")
