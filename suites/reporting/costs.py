"""The charts that set the models' scores beside their sizes and their times."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suites.reporting import findings, methods, panels, plotting
from suites.reporting.comparison import Comparison
from suites.reporting.grid import CAPTURED
from suites.reporting.plotting import INK, MAX_ROWS, WIDTH, Chart, Style
from suites.reporting.rows import ResultRow
from suites.reporting.tables import CAPTURE_LEGEND

HOLLOW: Style = {"marker": "o", "linestyle": ":", "color": "black", "markerfacecolor": "white"}


class _BarPanel(NamedTuple):
    title: str
    values: list[float | None]
    spell: Callable[[float], str]


def bars(comparison: Comparison) -> Chart | None:
    """Draw each row's score, size and step as named bars, which MLflow's own charts can't."""
    scored = [row for row in comparison.ordered if row.estimate]
    rows = scored[:MAX_ROWS]
    if not rows:
        return None
    bar_panels = _bar_panels(comparison, rows)
    figure = Figure((WIDTH, 0.8 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots(1, len(bar_panels), sharey=True, squeeze=False)[0]
    axes[0].set_yticks(range(len(rows)), [plotting.row_label(row) for row in rows])
    colours = [INK if comparison.among_best(row) else "#b4b4b4" for row in rows]
    for ax, (title, values, spell) in zip(axes, bar_panels, strict=True):
        drawn = ax.barh(range(len(rows)), [value or 0 for value in values], 0.7, color=colours)
        ax.bar_label(drawn, ["" if value is None else spell(value) for value in values], padding=2)
        ax.set_title(textwrap.fill(title, 13), fontsize=8, loc="left")
        ax.set(xticks=[], ylim=(len(rows) - 0.4, -0.6), xmargin=0.7)
        ax.tick_params(length=0)
        ax.spines["bottom"].set_visible(False)
        ax.grid(False)
    caption = "Each model's mean score, size and median step, best first."
    if comparison.tested:
        caption += " Blue can't be ruled out as the best."
    return Chart("models", figure, caption + plotting.left_out(len(rows), len(scored)))


def _bar_panels(comparison: Comparison, rows: list[ResultRow]) -> list[_BarPanel]:
    """Return the panels in which some row has a value."""
    step_title, steps = _step_label(comparison, rows), [row.step() for row in rows]
    if any(row.is_module for row in rows):  # not every module has a step on our kernels
        step_title, steps = f"PyG's {step_title}", [row.pyg_step() for row in rows]
    score_title = plotting.score_label(comparison.part, comparison.metric)
    sizes = [row.median("parameters") for row in rows]
    bar_panels = [
        _BarPanel(score_title, [row.mean for row in rows], comparison.metric.shown),
        _BarPanel("parameters of the whole network", sizes, "{:,.0f}".format),
        _BarPanel(step_title, steps, lambda ms: f"{ms:.2f}" if ms < 100 else f"{ms:,.0f}"),
    ]
    return [panel for panel in bar_panels if any(value is not None for value in panel.values)]


def _step_label(comparison: Comparison, rows: list[ResultRow]) -> str:
    unit = f"{comparison.device} ms"
    if any(row.shared_hardware("step_ms") for row in rows):
        unit += ", on shared hardware"
    return f"training step ({unit})"


def against_score(comparisons: Sequence[Comparison], styles: dict[str, Style]) -> Iterator[Chart]:
    """Draw the networks' scores against their sizes, and against their times."""
    for metric, name, draw in (
        ("parameters", "parameters", _draw_sizes),
        ("step_ms", "time", _draw_times),
    ):
        marks = {each: _marks(each, metric, styles) for each in comparisons}
        if marks := {each: of_rows for each, of_rows in marks.items() if of_rows}:
            figure, axes = panels.grid(list(marks), "")
            for ax, (comparison, of_rows) in zip(axes, marks.items(), strict=False):
                draw(ax, comparison, of_rows)
            yield _finished(name, figure, marks)


def _marks(comparison: Comparison, metric: str, styles: dict[str, Style]) -> dict[ResultRow, Style]:
    """Return the style of each network that has this metric."""
    names = {row: comparison.name_across_datasets(row) for row in comparison.in_given_order}
    return {
        row: styles[name] | {"linestyle": ""}
        for row, name in names.items()
        if name in styles and row.is_network and row.values(metric)
    }


def _finished(name: str, figure: Figure, marks: dict[Comparison, dict[ResultRow, Style]]) -> Chart:
    """Add the legend and the caption."""
    rows = [row for of_rows in marks.values() for row in of_rows]
    keys = {
        plotting.short(comparison.name_across_datasets(row)): style
        for comparison, of_rows in marks.items()
        for row, style in of_rows.items()
    }
    against = "the time of a training step" if name == "time" else "the number of parameters"
    caption = f"Each network's mean score against {against}."
    if any(each.interval(row.estimate) for each, of_rows in marks.items() for row in of_rows):
        caption += f" A bar is its {methods.CONFIDENCE} interval."
    if name == "time" and any(map(_hollow_time, rows)):
        keys["hollow: on PyG"] = HOLLOW
        caption += " A hollow mark is the same network's step on PyG's own message passing."
    if name == "time" and any(True in row.step_times() for row in rows):
        caption += f" {CAPTURE_LEGEND}"
    if name == "time" and any(row.shared_hardware("step_ms") for row in rows):
        caption += " Other work ran on the machine during some timings."
    if lost := findings.lost_trials(rows):
        caption += f" {lost}"
    networks = sum(row.is_network for comparison in marks for row in comparison.ranked)
    caption += plotting.left_out(len(rows), networks, "scores")
    caption += plotting.left_out(len(figure.axes), len(marks), "panels")
    plotting.legend(figure, list(keys.items()))
    return Chart(name, figure, caption, f"the score against {against}")


def _draw_score(ax: Axes, comparison: Comparison, row: ResultRow, x: float, style: Style) -> None:
    ends = comparison.interval(row.estimate)
    ax.plot([x] * len(ends), ends, color=style["color"], linewidth=0.8, alpha=0.6)
    ax.plot(x, row.mean, zorder=3, **style)


def _draw_sizes(ax: Axes, comparison: Comparison, styles: dict[ResultRow, Style]) -> None:
    sizes = {row: row.median("parameters") or 0.0 for row in styles}
    for row, size in sizes.items():
        _draw_score(ax, comparison, row, size, styles[row])
    ax.set_xlabel("parameters")
    plotting.choose_scale(ax, "x", list(sizes.values()))


def _hollow_time(row: ResultRow) -> float | None:
    """Return the time that has a hollow mark: a module's own, or that of a layer's twin in PyG."""
    if row.is_on_pyg:
        return None
    return (row.pyg_step() or row.median("step_ms")) if row.is_module else row.pyg_step()


def _draw_times(ax: Axes, comparison: Comparison, styles: dict[ResultRow, Style]) -> None:
    times = []
    for row, style in styles.items():
        on_pyg = _hollow_time(row)
        hollow: Style = style | {"markerfacecolor": "white"}
        if on_pyg and row.is_module:
            _draw_score(ax, comparison, row, on_pyg, hollow)
            times.append(on_pyg)
            continue
        captured, step = next(iter(row.step_times().items()))
        if captured:
            ax.annotate(CAPTURED, (step, row.mean), (3, 3), textcoords="offset points")
        _draw_score(ax, comparison, row, step, style)
        times.append(step)
        if on_pyg:
            ax.plot([step, on_pyg], [row.mean] * 2, ":", color=style["color"], linewidth=0.6)
            ax.plot(on_pyg, row.mean, **hollow)
            times.append(on_pyg)
    ax.set_xlabel(f"step ({comparison.device} ms)")
    plotting.choose_scale(ax, "x", times)
