"""The chart of a sweep, which has the score against each swept value."""

from __future__ import annotations

import math
import statistics
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suites.reporting import findings, plotting
from suites.reporting.comparison import Comparison
from suites.reporting.plotting import WIDTH, Chart, Style
from suites.reporting.rows import ResultRow

MAX_PANELS, PANELS_ACROSS, MAX_TICKS = 6, 3, 8
RING: Style = {
    "marker": "o",
    "markersize": 11,
    "markerfacecolor": "none",
    "color": "black",
    "linestyle": "",
}
DOTTED: Style = {"linestyle": ":", "marker": "x", "markersize": 3.5, "linewidth": 0.9}

# For each model, a panel has the rows on its line, each with its value of the swept key.
Panel = dict[str, dict[ResultRow, Any]]


def chart(comparison: Comparison) -> Chart | None:
    """Draw a panel for each swept key, in which the others stay at the most chosen point."""
    centres = _most_chosen_points(comparison)
    rows = [row for row in comparison.rows if row in comparison.scored and row.model in centres]
    styles = plotting.line_styles(list(dict.fromkeys(row.model for row in rows)))
    rows = [row for row in rows if row.model in styles]
    panels = _panels(rows, centres)
    keys = list(panels)[:MAX_PANELS]
    if not keys:
        return None

    down, across = math.ceil(len(keys) / PANELS_ACROSS), min(len(keys), PANELS_ACROSS)
    figure = Figure((WIDTH, 2.7 * down), layout="constrained")
    axes = figure.subplots(down, across, sharey=True, squeeze=False)
    for ax, key in zip(axes.flat, keys, strict=False):
        _draw_panel(ax, comparison, panels[key], styles)
        ax.set_xlabel(plotting.short(key))
    for ax in axes.flat[len(keys) :]:
        ax.remove()
    for ax in axes[:, 0]:
        ax.set_ylabel(plotting.score_label(comparison.part, comparison.metric))

    legend = [(plotting.short(model), style) for model, style in styles.items()]
    caption = f"Mean {comparison.score_name} against the swept value, with its interval."
    if comparison.chosen:
        if comparison.part == "test":
            legend.append(("on validation data", DOTTED | {"color": "black"}))
        legend.append(("chosen", RING))
        caption += " A ringed point has the best validation score of a split, and is used there."
    if len(panels) > 1:
        caption += " In a panel, the other keys are at the model's point."
    if lost := findings.lost_trials(rows):
        caption += f" {lost}"
    plotting.legend(figure, legend)
    return Chart("sweep", figure, caption + plotting.left_out(len(keys), len(panels)))


def _chosen_rows(competitor: ResultRow) -> list[ResultRow]:
    """Return the row that each split chose, or the one that they all did."""
    return list(competitor.points.values()) or [competitor]


def _most_chosen_points(comparison: Comparison) -> dict[str, dict[str, Any]]:
    """Return the point that each swept model chose most often. If none was chosen, its best."""
    points: dict[str, dict[str, Any]] = {}
    for competitor in comparison.ranked:
        row = statistics.mode(_chosen_rows(competitor))
        if row.spec.point:
            points.setdefault(row.model, row.spec.point)
    return points


def _panels(rows: list[ResultRow], centres: dict[str, dict[str, Any]]) -> dict[str, Panel]:
    """Return, for each key, the rows that differ from their model's centre in no other key."""
    panels: dict[str, Panel] = {}
    for row in rows:
        point = row.spec.point
        for key, value in point.items():
            if point == centres[row.model] | {key: value}:
                panels.setdefault(key, {}).setdefault(row.model, {})[row] = value
    return panels


def _draw_panel(ax: Axes, comparison: Comparison, panel: Panel, styles: dict[str, Style]) -> None:
    values = [value for line in panel.values() for value in line.values()]
    names = list(dict.fromkeys(map(str, values)))
    numeric = all(type(value) in (int, float) for value in values)
    for model, line in panel.items():
        places = line if numeric else {row: names.index(str(value)) for row, value in line.items()}
        _draw_line(ax, comparison, places, styles[model])
    if not numeric:
        ax.set_xticks(range(len(names)), list(map(plotting.short, names)))
        return
    plotting.choose_scale(ax, "x", values)
    if len(names) <= MAX_TICKS:
        ax.set_xticks(sorted(set(values)))


def _draw_line(
    ax: Axes, comparison: Comparison, places: dict[ResultRow, Any], style: Style
) -> None:
    """Draw one model's rows, each at its place along the x axis."""
    rows = sorted(places, key=lambda row: places[row])
    xs = [places[row] for row in rows]
    ax.plot(xs, [row.mean for row in rows], **style)
    if comparison.part == "test":
        ax.plot(xs, list(map(comparison.validation_mean, rows)), **(style | DOTTED))
    for x, row in zip(xs, rows, strict=True):
        ends = comparison.interval(row.estimate)
        ax.plot([x] * len(ends), ends, color=style["color"], linewidth=0.8, alpha=0.4)
        if row in comparison.chosen and row in _chosen_rows(comparison.chosen[row]):
            ax.plot(x, row.mean, **RING)
