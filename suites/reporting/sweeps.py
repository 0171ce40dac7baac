"""The chart of a sweep: the score against each swept value."""

from __future__ import annotations

import statistics
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suites.reporting import findings, plotting
from suites.reporting.comparison import Comparison
from suites.reporting.plotting import WIDTH, Chart
from suites.reporting.rows import ResultRow

MAX_PANELS, ACROSS, MAX_TICKS = 6, 3, 8
RING: dict[str, Any] = {
    "marker": "o", "markersize": 11, "markerfacecolor": "none", "color": "black", "linestyle": "",
}  # fmt: skip
DOTTED: dict[str, Any] = {"linestyle": ":", "marker": "x", "markersize": 3.5, "linewidth": 0.9}

# By model, the points of one panel, each with its value.
Lines = dict[str, dict[ResultRow, Any]]


def chart(comparison: Comparison) -> Chart | None:
    """A panel for each swept key, along which the others stay at the model's most chosen point."""
    points = {row: row.spec.point for row in comparison.rows if row in comparison.scored}
    usual = [statistics.mode(_chosen_points(row)) for row in reversed(comparison.ranked)]
    centres = {row.model: points[row] for row in usual if points[row]}
    looks = plotting.looks(list(dict.fromkeys(row.model for row in points if row.model in centres)))
    panels: dict[str, Lines] = {}
    for row, values in points.items():
        for key in values if row.model in looks else ():
            if values | {key: None} == centres[row.model] | {key: None}:
                panels.setdefault(key, {}).setdefault(row.model, {})[row] = values[key]
    if not (keys := list(panels)[:MAX_PANELS]):
        return None
    down, across = -(-len(keys) // ACROSS), min(len(keys), ACROSS)
    figure = Figure((WIDTH, 2.7 * down), layout="constrained")
    axes = figure.subplots(down, across, sharey=True, squeeze=False)
    for ax, key in zip(axes.flat, keys, strict=False):
        _panel(ax, comparison, panels[key], looks)
        ax.set_xlabel(plotting.short(key))
    for ax in axes.flat[len(keys) :]:
        ax.remove()
    for ax in axes[:, 0]:
        ax.set_ylabel(plotting.quantity(comparison.part, comparison.metric))
    legend = [(plotting.short(model), look) for model, look in looks.items()]
    caption = f"Mean {comparison.score} against the swept value, with its interval."
    if comparison.chosen:
        legend += [("on validation data", DOTTED | {"color": "black"})] * (
            comparison.part == "test"
        )
        legend.append(("chosen", RING))
        caption += " A ringed point has the best validation score of a split, and is used there."
    caption += " In a panel, the other keys are at the model's point." * (len(panels) > 1)
    if marked := [row for row in points if row.mark and row.model in looks]:
        caption = " ".join([caption, findings.lost(marked)])
    plotting.legend(figure, legend)
    return Chart("sweep", figure, caption + plotting.cut(len(keys), len(panels)))


def _chosen_points(competitor: ResultRow) -> list[ResultRow]:
    return list(competitor.points.values()) or [competitor]


def _panel(
    ax: Axes, comparison: Comparison, lines: Lines, looks: dict[str, dict[str, Any]]
) -> None:
    values = [value for line in lines.values() for value in line.values()]
    names = list(dict.fromkeys(map(str, values)))
    numeric = all(type(value) in (int, float) for value in values)
    for model, line in lines.items():
        at = {row: value if numeric else names.index(str(value)) for row, value in line.items()}
        rows, look = sorted(at, key=at.__getitem__), looks[model]
        xs = [at[row] for row in rows]
        ax.plot(xs, [row.mean for row in rows], **look)
        if comparison.part == "test":
            ax.plot(xs, list(map(comparison.validated, rows)), **(look | DOTTED))
        for x, row in zip(xs, rows, strict=True):
            ends = comparison.ends(row.estimate)
            ax.plot([x] * len(ends), ends, color=look["color"], linewidth=0.8, alpha=0.4)
            if row in comparison.chosen and row in _chosen_points(comparison.chosen[row]):
                ax.plot(x, row.mean, **RING)
    if not numeric:
        ax.set_xticks(range(len(names)), list(map(plotting.short, names)))
        return
    plotting.logarithmic(ax, "x", values)
    if len(names) <= MAX_TICKS:
        ax.set_xticks(sorted(set(values)))
