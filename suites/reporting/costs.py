"""The charts that set the models' scores beside their sizes and their times."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suites.reporting import plotting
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
    panels = _bar_panels(comparison, rows)
    figure = Figure((WIDTH, 0.5 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    axes[0].set_yticks(range(len(rows)), [plotting.row_label(row) for row in rows])
    colours = [INK if comparison.among_best(row) else "#b4b4b4" for row in rows]
    for ax, (title, values, spell) in zip(axes, panels, strict=True):
        drawn = ax.barh(range(len(rows)), [value or 0 for value in values], 0.7, color=colours)
        ax.bar_label(drawn, ["" if value is None else spell(value) for value in values], padding=2)
        ax.set_title(textwrap.fill(title, 18), fontsize=8, loc="left")
        ax.set(xticks=[], ylim=(len(rows) - 0.4, -0.6), xmargin=0.4)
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
    panels = [
        _BarPanel(score_title, [row.mean for row in rows], comparison.metric.shown),
        _BarPanel("parameters", [row.median("parameters") for row in rows], "{:,.0f}".format),
        _BarPanel(step_title, steps, lambda ms: f"{ms:.2f}" if ms < 100 else f"{ms:,.0f}"),
    ]
    return [panel for panel in panels if any(value is not None for value in panel.values)]


def _step_label(comparison: Comparison, rows: list[ResultRow]) -> str:
    unit = f"{comparison.device} ms"
    if any(row.shared_hardware("step_ms") for row in rows):
        unit += ", on shared hardware"
    return f"training step ({unit})"


def against_score(comparison: Comparison) -> Chart | None:
    """Draw the best rows' scores against their sizes, and against their times."""
    styles = {
        row: style | {"linestyle": ""} for row, style in plotting.row_styles(comparison).items()
    }
    sized = {row: style for row, style in styles.items() if row.values("parameters")}
    timed = {row: style for row, style in styles.items() if row.values("step_ms")}
    if not (sized or timed):
        return None
    figure = Figure((WIDTH, 2.9), layout="constrained")
    axes = figure.subplots(1, 2 if sized and timed else 1, sharey=True, squeeze=False)[0]
    axes[0].set_ylabel(plotting.score_label(comparison.part, comparison.metric))
    if sized:
        _draw_sizes(axes[0], comparison, sized)
    if timed:
        _draw_times(axes[-1], comparison, timed)

    keys = [(plotting.row_label(row), style) for row, style in styles.items()]
    against = "size and against time" if timed else "size"
    caption = f"Mean {comparison.score_name} against {against}."
    if any(map(_hollow_time, timed)):
        keys.append(("hollow: on PyG", HOLLOW))
        caption += (
            " A hollow mark is the step time of the same network on PyG's layers, or a module's."
        )
    if any(True in row.step_times() for row in timed):
        caption += f" {CAPTURE_LEGEND}"
    plotting.legend(figure, keys)
    return Chart("costs", figure, caption + plotting.left_out(len(styles), len(comparison.scored)))


def _draw_score(ax: Axes, comparison: Comparison, row: ResultRow, x: float, style: Style) -> None:
    ends = comparison.interval(row.estimate)
    ax.plot([x] * len(ends), ends, color=style["color"], linewidth=0.8, alpha=0.6)
    ax.plot(x, row.mean, zorder=3, **style)


def _draw_sizes(ax: Axes, comparison: Comparison, styles: dict[ResultRow, Style]) -> None:
    sizes = {row: row.median("parameters") or 0.0 for row in styles}
    for row, size in sizes.items():
        _draw_score(ax, comparison, row, size, styles[row])
    ax.set_xlabel("parameters, whole network")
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
    ax.set_xlabel(_step_label(comparison, list(styles)))
    plotting.choose_scale(ax, "x", times)
