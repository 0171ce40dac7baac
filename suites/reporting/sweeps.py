"""The charts of the score against each swept value, with a panel for each data set."""

from __future__ import annotations

import collections
import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from suites.config.recipes import Recipe
from suites.config.spec import label_of
from suites.reporting import findings, methods, panels, plotting
from suites.reporting.comparison import Comparison
from suites.reporting.naming import distinct, slug
from suites.reporting.plotting import Chart, Style
from suites.reporting.rows import ResultRow

MAX_KEYS, MAX_TICKS = 8, 6
# The conditions that have a curve, each with its name on an axis.
CONDITIONS = {"label_rate": "share of labels used", "edge_noise": "share of edges moved"}
RING: Style = {
    "marker": "o",
    "markersize": 9,
    "markerfacecolor": "none",
    "markeredgewidth": 0.7,
    "color": "black",
    "linestyle": "",
}


class _Point(NamedTuple):
    value: Any
    comparison: Comparison
    row: ResultRow

    @property
    def is_chosen(self) -> bool:
        competitor = self.comparison.chosen.get(self.row)
        return competitor is not None and self.row in _chosen_rows(competitor)


class _Panel(NamedTuple):
    """The points of each model's line, on the data of this comparison."""

    comparison: Comparison
    lines: dict[str, list[_Point]]


def charts(comparisons: Sequence[Comparison], styles: dict[str, Style]) -> Iterator[Chart]:
    """Draw a chart for each key that was swept."""
    by_key = collections.defaultdict(list)
    for comparison in comparisons:
        for key, panel in _panels_of_settings(comparison).items():
            by_key[key].append(panel)
    for key in CONDITIONS:
        by_key[key] += _panels_of_condition(comparisons, key)
    keys = [key for key, of_key in by_key.items() if of_key][:MAX_KEYS]
    for key, name in zip(keys, distinct(f"sweep-{slug(key)}" for key in keys), strict=True):
        yield _chart(name, key, by_key[key], styles)


def _chosen_rows(competitor: ResultRow) -> list[ResultRow]:
    """Return the row that each split chose, or the one that they all did."""
    return list(competitor.points.values()) or [competitor]


def _panels_of_settings(comparison: Comparison) -> dict[str, _Panel]:
    """Return a panel for each swept key, in which the others stay at the most chosen point."""
    centres: dict[str, dict[str, Any]] = {}
    for competitor in comparison.ranked:
        centres.setdefault(competitor.model, statistics.mode(_chosen_rows(competitor)).spec.point)
    by_key: dict[str, _Panel] = {}
    for row in comparison.rows:
        for key, value in row.spec.point.items() if row in comparison.scored else ():
            if row.spec.point == centres[row.model] | {key: value}:
                lines = by_key.setdefault(key, _Panel(comparison, {})).lines
                lines.setdefault(row.name, []).append(_Point(value, comparison, row))
    return by_key


def _panels_of_condition(comparisons: Sequence[Comparison], key: str) -> Iterator[_Panel]:
    """Yield a panel for each set of comparisons that differ in this condition alone."""
    alike: dict[Any, dict[float, Comparison]] = collections.defaultdict(dict)
    # One that names the condition takes the place of one that merely has its default.
    for comparison in sorted(comparisons, key=lambda comparison: key in comparison.condition):
        others = {name: value for name, value in comparison.condition.items() if name != key}
        spec = comparison.rows[0].spec
        rest = spec.dataset, spec.recipe, spec.implementation, spec.test
        value = comparison.condition.get(key, Recipe()[key])
        alike[rest, label_of(comparison.terms | others)][value] = comparison
    for by_value in alike.values():
        lines = collections.defaultdict(list)
        for value, comparison in by_value.items():
            for row in comparison.in_given_order:
                lines[comparison.name_across_datasets(row)].append(_Point(value, comparison, row))
        curves = {name: _of_one_network(points) for name, points in lines.items()}
        if curves := {name: points for name, points in curves.items() if len(points) > 1}:
            yield _Panel(comparison, curves)


def _of_one_network(points: list[_Point]) -> list[_Point]:
    """Return the most points of a name that have the same layer and the same own settings."""
    alike = collections.defaultdict(list)
    for point in points:
        own = point.comparison.summary.row_settings.get(point.row.model, {})
        alike[point.row.spec.layer, label_of(dict(sorted(own.items())))].append(point)
    return max(alike.values(), key=len)


def _chart(name: str, key: str, every: list[_Panel], styles: dict[str, Style]) -> Chart:
    axis = CONDITIONS.get(key, key)
    figure, axes = panels.grid([panel.comparison for panel in every], axis, without=key)
    shown = every[: len(axes)]
    for ax, panel in zip(axes, shown, strict=True):
        _draw_panel(ax, panel, styles, rings=key not in CONDITIONS)
    points = [point for panel in shown for line in panel.lines.values() for point in line]
    models = dict.fromkeys(model for panel in shown for model in panel.lines)
    keys = [(plotting.short(model), styles[model]) for model in models if model in styles]

    subject = f"the score against the {axis}" if key in CONDITIONS else f"the score against {key}"
    caption = subject.replace("the score", "The mean score", 1)
    if any(point.comparison.interval(point.row.estimate) for point in points):
        caption += f", with its {methods.CONFIDENCE} interval"
    caption += "."
    if key not in CONDITIONS and any(point.is_chosen for point in points):
        keys.append(("chosen", RING))
        caption += " A ringed point has the best validation score on some split."
    if any(point.row.spec.point.keys() - {key} for point in points):
        caption += " The other swept settings have the values that validation data chose."
    if lost := findings.lost_trials(point.row for point in points):
        caption += f" {lost}"
    plotting.legend(figure, keys)
    caption += plotting.left_out(len(models.keys() & styles), len(models), "models")
    return Chart(
        name, figure, caption + plotting.left_out(len(shown), len(every), "panels"), subject
    )


def _draw_panel(ax: Axes, panel: _Panel, styles: dict[str, Style], rings: bool) -> None:
    values = [point.value for line in panel.lines.values() for point in line]
    names = list(dict.fromkeys(map(str, values)))
    is_numeric = all(type(value) in (int, float) for value in values)
    for model, line in panel.lines.items():
        places = {p: p.value if is_numeric else names.index(str(p.value)) for p in line}
        if model in styles:
            _draw_line(ax, places, styles[model], rings)
    if not is_numeric:
        ax.set_xticks(range(len(names)), list(map(plotting.short, names)))
        return
    plotting.choose_scale(ax, "x", values)
    ticks = sorted(set(values))
    # On a linear axis, the labels of values that lie close together would overlap.
    closest = min((high - low for low, high in itertools.pairwise(ticks)), default=1)
    if len(ticks) <= MAX_TICKS and (
        ax.get_xscale() == "log" or 8 * closest >= ticks[-1] - ticks[0]
    ):
        ax.set_xticks(ticks)


def _draw_line(ax: Axes, places: dict[_Point, Any], style: Style, rings: bool) -> None:
    """Draw one model's points, each at its place along the x axis, in a band of their intervals."""
    points = sorted(places, key=lambda point: places[point])
    xs = [places[point] for point in points]
    ax.plot(xs, [point.row.mean for point in points], markersize=3.5, **style)
    ends = [each.interval(row.estimate) or [row.mean] * 2 for _, each, row in points]
    lows, highs = zip(*ends, strict=True)
    ax.fill_between(xs, lows, highs, color=style["color"], alpha=0.12, linewidth=0)
    for x, point in zip(xs, points, strict=True):
        if rings and point.is_chosen:
            ax.plot(x, point.row.mean, **RING)
