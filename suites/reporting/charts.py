"""The figures of one comparison."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from suites.reporting import findings, methods, plotting, sweeps
from suites.reporting.comparison import Comparison
from suites.reporting.plotting import (
    ACCENT,
    GREY,
    INK,
    MAX_LINES,
    MAX_POINTS,
    MAX_ROWS,
    STEPS,
    WIDTH,
    Chart,
)
from suites.reporting.rows import ResultRow
from suites.reporting.tables import CAPTURE_LEGEND, CAPTURED


def charts(comparison: Comparison) -> Iterator[Chart]:
    """Those that this comparison has the data for."""
    for draw in (_differences, sweeps.chart, _scores, _models, _costs, _curves):
        if chart := draw(comparison):
            yield chart


def _label(row: ResultRow) -> str:
    """Name a row in a chart, with the trials that it lost."""
    name = plotting.short(row.label)
    return f"{name} ({row.mark})" if row.mark else name


def _scores(comparison: Comparison) -> Chart | None:
    every = [row for row in comparison.ordered if row.estimate]
    if not (rows := every[:MAX_ROWS]):
        return None
    metric = comparison.metric
    figure, ax = plotting.forest(
        [_label(row) for row in rows], plotting.quantity(comparison.part, metric)
    )
    trial: dict[str, Any] = {"marker": "|", "linestyle": "", "color": "#aaaaaa", "markersize": 3.5}
    published: dict[str, Any] = {
        "marker": "D",
        "linestyle": "",
        "color": ACCENT,
        "markerfacecolor": "none",
    }
    for y, (row, label) in enumerate(zip(rows, ax.get_yticklabels(), strict=True)):
        colour, ends = GREY if row.control else INK, comparison.ends(row.estimate)
        label.set_color(GREY if row.control else "black")
        cited = [value for value, _ in comparison.published(row)]
        ax.plot(list(row.scores.values()), [y + 0.3] * len(row.scores), **trial)
        ax.plot(ends, [y] * len(ends), color=colour, linewidth=1.8)
        ax.plot(row.mean, y, "o", color=colour)
        ax.plot(cited, [y] * len(cited), **published)
    spread = any(comparison.ends(row.estimate) for row in rows)
    mean = f"mean and {methods.CONFIDENCE} interval" if spread else "mean"
    keys: list[tuple[str, Any]] = [(mean, {"marker": "o", "color": INK}), ("one trial", trial)]
    if any(row.control for row in rows):
        keys.append(("control", {"marker": "o", "color": GREY}))
    if any(map(comparison.published, rows)):
        keys.append(("published", published))
    left, right = ax.get_xlim()
    for (name, floor), dashes in zip(comparison.floors.items(), ("--", ":"), strict=False):
        line: dict[str, Any] = {"color": "black", "linewidth": 0.8, "linestyle": dashes}
        if 2 * left - right <= floor.mean <= 2 * right - left:  # or it would squash the others
            keys.append((f"trivial: {name}", line))
            ax.axvline(floor.mean, **line)
    plotting.legend(figure, keys)
    caption = f"Mean {comparison.score}, best first. {methods.interval(comparison)}"
    caption = " ".join([caption, *methods.lost_trials(rows)])
    if spread:
        caption += " The models share their rows, so two intervals can overlap where a gap is sure."
    return Chart("scores", figure, caption + plotting.cut(len(rows), len(every)))


def _differences(comparison: Comparison) -> Chart | None:
    gaps = comparison.gaps
    every = [row for row in comparison.ordered if row in gaps and gaps[row].tested]
    if not (rows := every[:MAX_ROWS]):
        return None
    against = (
        plotting.short(one.label) if (one := comparison.reference) else "the best of the others"
    )
    minor = [row not in comparison.ranked and gaps[row].against is not one for row in rows]
    title = f"gap in {comparison.metric.gap_unit} from {against}"
    title += "; grey names from their own model" * any(minor)
    figure, ax = plotting.forest([_label(row) for row in rows], title)
    looks: dict[bool, dict[str, Any]] = {
        True: {"marker": "o", "color": ACCENT},
        False: {"marker": "o", "color": INK, "markerfacecolor": "white"},
    }
    ax.axvline(0, color="black", linewidth=0.8)
    for y, (row, label) in enumerate(zip(rows, ax.get_yticklabels(), strict=True)):
        gap = gaps[row]
        ax.plot([gap.low, gap.mean, gap.high], [y] * 3, markevery=[1], **looks[gap.detected])
        label.set_color(GREY if minor[y] else "black")
    plotting.legend(figure, [("detectable", looks[True]), (findings.UNDETECTED, looks[False])])
    caption = f"The table's gaps in {comparison.score}, with their {methods.CONFIDENCE} intervals. "
    caption += "A gap is detectable where its interval leaves out 0."
    return Chart("differences", figure, caption + plotting.cut(len(rows), len(every)))


def _models(comparison: Comparison) -> Chart | None:
    """Named bars, which MLflow's own charts can't draw."""
    every = [row for row in comparison.ordered if row.estimate]
    if not (rows := every[:MAX_ROWS]):
        return None
    step, steps = _step(comparison, rows), [next(iter(r.step_times().values()), None) for r in rows]
    if any(row.is_module for row in rows):  # it has no step on our kernels
        step, steps = f"PyG's {step}", [row.pyg_step() for row in rows]
    panels: list[tuple[str, list[Any], Any]] = [
        (
            plotting.quantity(comparison.part, comparison.metric),
            [row.mean for row in rows],
            comparison.metric.shown,
        ),
        ("parameters", [row.median("parameters") for row in rows], "{:,.0f}".format),
        (step, steps, lambda ms: f"{ms:,.{2 if ms < 100 else 0}f}"),
    ]
    panels = [panel for panel in panels if any(value is not None for value in panel[1])]
    figure = Figure((WIDTH, 0.5 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    axes[0].set_yticks(range(len(rows)), [_label(row) for row in rows])
    colours = [INK if comparison.upheld(row) else "#b4b4b4" for row in rows]
    for ax, (title, values, spell) in zip(axes, panels, strict=True):
        bars = ax.barh(range(len(rows)), [value or 0 for value in values], 0.7, color=colours)
        ax.bar_label(bars, ["" if value is None else spell(value) for value in values], padding=2)
        ax.set_title(textwrap.fill(title, 18), fontsize=8, loc="left")
        ax.set(xticks=[], ylim=(len(rows) - 0.4, -0.6), xmargin=0.4)
        ax.tick_params(length=0)
        ax.spines["bottom"].set_visible(False)
        ax.grid(False)
    caption = "Each model's mean score, size and median step, best first."
    caption += " Blue can't be ruled out as the best." * comparison.tested
    return Chart("models", figure, caption + plotting.cut(len(rows), len(every)))


def _step(comparison: Comparison, rows: list[ResultRow]) -> str:
    shared = any(row.shared("step_ms") for row in rows)
    return f"training step ({comparison.device} ms{', on shared hardware' if shared else ''})"


def _looks(comparison: Comparison) -> dict[ResultRow, dict[str, Any]]:
    """The best rows. Colours go by the order of the command, so they hold across data sets."""
    best = list(dict.fromkeys([*comparison.ranked, *comparison.scored]))[:MAX_LINES]
    in_order = (one for row in comparison.rows for one in (comparison.chosen.get(row, row), row))
    return plotting.looks([row for row in dict.fromkeys(in_order) if row in best])


def _costs(comparison: Comparison) -> Chart | None:
    looks = _looks(comparison)
    timed = [row for row in looks if row.values("step_ms")]
    step = _step(comparison, timed)
    wanted = [
        ("parameters", "parameters, whole network", [r for r in looks if r.values("parameters")]),
        ("step_ms", step, timed),
    ]
    if not (panels := [panel for panel in wanted if panel[2]]):
        return None
    figure = Figure((WIDTH, 2.9), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    axes[0].set_ylabel(plotting.quantity(comparison.part, comparison.metric))
    with_pyg = False
    for ax, (metric, label, rows) in zip(axes, panels, strict=True):
        spread = []
        for row in rows:
            x, look = row.median(metric), looks[row] | {"linestyle": ""}
            ends = comparison.ends(row.estimate)
            on_pyg = row.spec.implementation == "pyg"
            if metric == "step_ms" and row.is_module and not on_pyg:
                x, look["markerfacecolor"], with_pyg = row.pyg_step() or x, "white", True
            elif metric == "step_ms":
                captured, x = next(iter(row.step_times().items()))
                if captured:
                    ax.annotate(CAPTURED, (x, row.mean), (3, 3), textcoords="offset points")
            ax.plot([x] * len(ends), ends, color=look["color"], linewidth=0.8, alpha=0.6)
            ax.plot(x, row.mean, zorder=3, **look)
            spread.append(x)
            ours = metric == "step_ms" and not (on_pyg or row.is_module)
            if ours and (theirs := row.median("pyg_step_ms")):
                ax.plot([x, theirs], [row.mean] * 2, ":", color=look["color"], linewidth=0.6)
                ax.plot(theirs, row.mean, markerfacecolor="white", **look)
                spread.append(theirs)
                with_pyg = True
        ax.set_xlabel(label)
        plotting.logarithmic(ax, "x", [x for x in spread if x is not None])
    keys = [(_label(row), look | {"linestyle": ""}) for row, look in looks.items()]
    hollow = {"marker": "o", "linestyle": ":", "color": "black", "markerfacecolor": "white"}
    plotting.legend(figure, [*keys, *([("hollow: on PyG", hollow)] if with_pyg else [])])
    caption = f"Mean {comparison.score} against size{' and against time' if timed else ''}."
    if with_pyg:
        caption += (
            " A hollow mark is the step time of the same network on PyG's layers, or a module's."
        )
    if any(True in row.step_times() for row in timed):
        caption += f" {CAPTURE_LEGEND}"
    return Chart("costs", figure, caption + plotting.cut(len(looks), len(comparison.scored)))


def _curves(comparison: Comparison) -> Chart | None:
    looks, metric = _looks(comparison), comparison.metric
    wanted = {
        "train_loss": ("training loss", 1),
        "validation_loss": ("validation loss", 1),
        f"validation_{metric.name}": (plotting.quantity("validation", metric), metric.scale),
    }
    panels = {
        name: curves
        for name in wanted
        if (curves := {row: c for row in looks if np.isfinite(c := row.curve(name)).any()})
    }
    if not panels:
        return None
    figure = Figure((WIDTH, 2.5), layout="constrained")
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for ax, (name, curves) in zip(axes, panels.items(), strict=True):
        label, scale = wanted[name]
        for row, curve in curves.items():
            kept = np.unique(np.linspace(0, len(curve) - 1, MAX_POINTS).round().astype(int))
            look = looks[row] | ({"marker": ""} if len(curve) > 1 else {})
            ax.plot(kept + 1, scale * curve[kept], linewidth=1, **look)
        ax.set(xlabel="epoch", ylabel=label)
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=STEPS, integer=True, min_n_ticks=1))
        if scale == 1:
            values = np.concatenate(list(curves.values()))
            plotting.logarithmic(ax, "y", values[np.isfinite(values)].tolist())
    drawn = {row for curves in panels.values() for row in curves}
    lines = [
        (
            _label(row),
            look | ({"marker": ""} if len(row.curve("train_loss")) > 1 else {}),
        )
        for row, look in looks.items()
        if row in drawn
    ]
    plotting.legend(figure, lines)
    caption = "Learning curves: the mean of a model's finished trials, until the first one stops."
    return Chart("curves", figure, caption + plotting.cut(len(looks), len(comparison.scored)))
