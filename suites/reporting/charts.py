"""The figures of one comparison. Draw and save them inside `styled()`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from suites.core.metrics import Metric
from suites.reporting import findings
from suites.reporting.comparison import Comparison, Row
from suites.reporting.formats import printable
from suites.reporting.tables import CAPTURE_LEGEND, CAPTURED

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


def charts(comparison: Comparison) -> Iterator[Chart]:
    """Those that this comparison has the data for."""
    for draw in (_scores, _differences, _costs, _curves):
        if chart := draw(comparison):
            yield chart


def _short(label: str) -> str:
    half, label = MAX_LETTERS // 2, printable(label)
    return label if len(label) <= MAX_LETTERS else f"{label[: half - 1]}…{label[-half:]}"


def _cut(shown: int, total: int) -> str:
    return f" Only the first {shown} of {total:,} are drawn." if shown < total else ""


def _forest(labels: Sequence[str], quantity: str) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, 0.8 + 0.22 * len(labels)), layout="constrained")
    ax = figure.add_subplot()
    ax.set_yticks(range(len(labels)), labels)
    ax.set(ylim=(len(labels) - 0.3, -0.6), xlabel=quantity)
    ax.tick_params(axis="y", length=0)
    return figure, ax


def _legend(figure: Figure, keys: Sequence[tuple[str, dict[str, Any]]]) -> None:
    handles = [Line2D([], [], **look) for _, look in keys]
    longest = max(len(label) for label, _ in keys)
    columns = max(1, min(len(keys), 105 // (longest + 8)))
    legend = figure.legend(handles, ["x"] * len(keys), loc="outside lower center", ncols=columns)
    # Matplotlib would drop a label that starts with an underscore.
    for text, (label, _) in zip(legend.get_texts(), keys, strict=True):
        text.set_text(label)
    figure.set_figheight(figure.get_figheight() + 0.17 * -(-len(keys) // columns))


def _ends(row: Row, metric: Metric) -> list[float]:
    margin = row.estimate.margin if row.estimate else None
    return (
        [] if margin is None else [*np.clip([row.mean - margin, row.mean + margin], *metric.bounds)]
    )


def _quantity(part: str, metric: Metric) -> str:
    return f"{part} {metric.title}" + f" ({metric.unit})" * metric.share


def _scores(comparison: Comparison) -> Chart | None:
    controls = {pair.second: pair.first for pair in comparison.controls}
    every = [
        row
        for real in comparison.ranked
        for row in (real, *(control for control, of in controls.items() if of is real))
    ]
    every += [row for row in comparison.rows if row.estimate and row not in every]
    if not (rows := every[:MAX_ROWS]):
        return None
    metric = comparison.metric
    figure, ax = _forest([_short(row.label) for row in rows], _quantity(comparison.part, metric))
    trial: dict[str, Any] = {"marker": "|", "linestyle": "", "color": "#aaaaaa", "markersize": 3.5}
    published: dict[str, Any] = {
        "marker": "D",
        "linestyle": "",
        "color": ACCENT,
        "markerfacecolor": "none",
    }
    for y, (row, label) in enumerate(zip(rows, ax.get_yticklabels(), strict=True)):
        colour, ends = GREY if row.control else INK, _ends(row, metric)
        label.set_color(GREY if row.control else "black")
        cited = [value for value, _ in comparison.published(row)]
        ax.plot(list(row.scores.values()), [y + 0.3] * len(row.scores), **trial)
        ax.plot(ends, [y] * len(ends), color=colour, linewidth=1.8)
        ax.plot(row.mean, y, "o", color=colour)
        ax.plot(cited, [y] * len(cited), **published)
    spread = any(_ends(row, metric) for row in rows)
    mean = f"mean and {findings.CONFIDENCE} interval" if spread else "mean"
    keys: list[tuple[str, Any]] = [(mean, {"marker": "o", "color": INK}), ("one trial", trial)]
    if any(row.control for row in rows):
        keys.append(("control", {"marker": "o", "color": GREY}))
    if any(map(comparison.published, rows)):
        keys.append(("published", published))
    for (name, floor), dashes in zip(comparison.floors.items(), ("--", ":"), strict=False):
        keys.append((f"trivial: {name}", {"color": "black", "linewidth": 0.8, "linestyle": dashes}))
        ax.axvline(floor.mean, **keys[-1][1])
    _legend(figure, keys)
    caption = f"Mean {comparison.score}, best first. {findings.interval(comparison)}"
    return Chart("scores", figure, caption + _cut(len(rows), len(every)))


def _differences(comparison: Comparison) -> Chart | None:
    every = [p for p in (*comparison.against_best, *comparison.controls) if p.p is not None]
    if not (pairs := every[:MAX_ROWS]):
        return None
    labels = [_short(pair.second.label) for pair in pairs]
    best = _short(comparison.ranked[0].label)
    against = [
        *([f"from {best}"] if any(not pair.second.control for pair in pairs) else []),
        *(["from the real graph for a control"] if any(p.second.control for p in pairs) else []),
    ]
    unit = comparison.metric.gap_unit
    figure, ax = _forest(labels, f"difference in {unit}, {', or '.join(against)}")
    looks: dict[bool, dict[str, Any]] = {
        True: {"marker": "o", "color": INK},
        False: {"marker": "o", "color": GREY, "markerfacecolor": "white"},
    }
    ax.axvline(0, color="black", linewidth=0.8)
    for y, pair in enumerate(pairs):
        gap, margin, look = -pair.estimate.mean, pair.estimate.margin or 0, looks[pair.detected]
        ax.plot([gap - margin, gap, gap + margin], [y] * 3, markevery=[1], **look)
    _legend(figure, [("detectable", looks[True]), (findings.UNDETECTED, looks[False])])
    caption = (
        f"Paired differences in {comparison.score}. Each {findings.CONFIDENCE} interval is for its "
        "pair alone. The verdict is corrected for all pairs, so an interval can miss 0 without a "
        "difference being declared."
    )
    return Chart("differences", figure, caption + _cut(len(pairs), len(every)))


def _looks(comparison: Comparison) -> dict[Row, dict[str, Any]]:
    """The best rows. Colours go by the table's order, so they hold across data sets."""
    best = comparison.ranked[:MAX_LINES]
    rows = [row for row in comparison.rows if row in best]
    markers, dashes = itertools.cycle("osD^vPX"), ("-", "--")
    return {
        row: {"color": colormaps["tab10"](n % 10), "marker": marker, "linestyle": dashes[n // 10]}
        for (n, row), marker in zip(enumerate(rows), markers, strict=False)
    }


def _logarithmic(ax: Axes, which: str, values: Sequence[float]) -> None:
    """If the values span a wide range. The ticks are plain numbers, since mathematics is off."""
    axis = ax.xaxis if which == "x" else ax.yaxis
    if min(values) > 0 and (span := max(values) / min(values)) > 8:
        ax.set(**{f"{which}scale": "log"})
        axis.set_major_locator(ticker.LogLocator(subs=(1, 3) if span < 100 else (1,), numticks=7))
        axis.set_minor_formatter(ticker.NullFormatter())
    else:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=STEPS))
    axis.set_major_formatter(lambda v, _: f"{v:,.0f}" if abs(v) >= 1000 else f"{v:g}")


def _costs(comparison: Comparison) -> Chart | None:
    looks = _looks(comparison)
    timed = [row for row in looks if row.values("step_ms")]
    shared = any(row.shared("step_ms") for row in timed)
    step = f"training step ({comparison.device} ms{', on shared hardware' if shared else ''})"
    wanted = [
        ("parameters", "parameters, whole network", [r for r in looks if r.values("parameters")]),
        ("step_ms", step, timed),
    ]
    if not (panels := [panel for panel in wanted if panel[2]]):
        return None
    figure = Figure((WIDTH, 2.9), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    axes[0].set_ylabel(_quantity(comparison.part, comparison.metric))
    with_pyg = False
    for ax, (metric, label, rows) in zip(axes, panels, strict=True):
        spread = []
        for row in rows:
            x, look = row.median(metric), looks[row] | {"linestyle": ""}
            ends = _ends(row, comparison.metric)
            if metric == "step_ms":
                captured, x = next(iter(row.step_times().items()))
                if captured:
                    ax.annotate(CAPTURED, (x, row.mean), (3, 3), textcoords="offset points")
            ax.plot([x] * len(ends), ends, color=look["color"], linewidth=0.8, alpha=0.6)
            ax.plot(x, row.mean, zorder=3, **look)
            spread.append(x)
            ours = metric == "step_ms" and row.spec["implementation"] != "pyg"
            if ours and (theirs := row.median("pyg_step_ms")):
                ax.plot([x, theirs], [row.mean] * 2, ":", color=look["color"], linewidth=0.6)
                ax.plot(theirs, row.mean, markerfacecolor="white", **look)
                spread.append(theirs)
                with_pyg = True
        ax.set_xlabel(label)
        _logarithmic(ax, "x", [x for x in spread if x is not None])
    keys = [(_short(row.label), look | {"linestyle": ""}) for row, look in looks.items()]
    hollow = {"marker": "o", "linestyle": ":", "color": "black", "markerfacecolor": "white"}
    _legend(figure, [*keys, *([("hollow: on PyG", hollow)] if with_pyg else [])])
    caption = f"Mean {comparison.score} against size{' and against time' if timed else ''}."
    if with_pyg:
        caption += " A hollow mark is the step time of the same network on PyG's layers."
    if any(True in row.step_times() for row in timed):
        caption += f" {CAPTURE_LEGEND}"
    return Chart("costs", figure, caption + _cut(len(looks), len(comparison.ranked)))


def _curves(comparison: Comparison) -> Chart | None:
    looks, metric = _looks(comparison), comparison.metric
    wanted = {
        "train_loss": ("training loss", 1),
        "validation_loss": ("validation loss", 1),
        f"validation_{metric.name}": (_quantity("validation", metric), metric.scale),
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
            _logarithmic(ax, "y", values[np.isfinite(values)].tolist())
    drawn = {row for curves in panels.values() for row in curves}
    lines = [
        (_short(row.label), look | ({"marker": ""} if len(row.curve("train_loss")) > 1 else {}))
        for row, look in looks.items()
        if row in drawn
    ]
    _legend(figure, lines)
    caption = "Learning curves: the mean of a model's finished trials, until the first one stops."
    return Chart("curves", figure, caption + _cut(len(looks), len(comparison.ranked)))
