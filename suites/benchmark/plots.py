"""The plots of time and memory against arcs, or against terms."""

from __future__ import annotations

import io
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suites.benchmark import targets
from suites.benchmark.cases import LABELS, OURS
from suites.benchmark.results import Result
from suites.store import ownership

STYLES = {OURS: ("#0072b2", "o"), "edge_index": ("#d55e00", "s"), "csr": ("#009e73", "^")}


def draw(path: Path, results: list[Result], group: str, device: str) -> bool:
    """Write a plot with a column for each model, and say whether there was anything to plot."""
    series = targets.series(results, group)
    if not series:
        return False
    figure = Figure((1 + 2.6 * len(series), 5.6), layout="constrained")
    grid = figure.subplots(2, len(series), sharex=True, sharey="row", squeeze=False)
    for (time_axes, memory_axes), (model, points) in zip(grid.T, series.items(), strict=True):
        for contender in STYLES:
            timed = targets.entries_of(contender, points)
            if timed:
                sizes = [size for size, _ in timed]
                _curve(time_axes, contender, sizes, [entry.median_ms for _, entry in timed])
                _curve(memory_axes, contender, sizes, [entry.peak_mib or 0 for _, entry in timed])
        time_axes.set_title(model)
        memory_axes.set_xlabel(group)
        if group == "terms":
            ticks = [size for size, _ in points]
            memory_axes.set_xticks(ticks, map(str, ticks))
            memory_axes.set_xticks([], minor=True)
    for axes in grid.flat:
        axes.grid(alpha=0.3)
    grid[0, 0].set_ylabel(f"forward and backward, ms ({'GPU' if device == 'cuda' else 'CPU'})")
    grid[1, 0].set_ylabel("peak memory, MiB")
    lines = {line.get_label(): line for axes in grid[0] for line in axes.lines}
    figure.legend(
        lines.values(), map(str, lines), loc="outside upper center", ncols=4, frameon=False
    )
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    ownership.write(path.parent, path, picture.getvalue())
    return True


def _curve(axes: Axes, contender: str, sizes: list[int], costs: list[float]) -> None:
    """Draw a contender's costs. Ours get a dotted line beside them, which shows linear growth."""
    colour, marker = STYLES[contender]
    axes.loglog(sizes, costs, color=colour, marker=marker, label=LABELS[contender])
    if contender == OURS:
        linear = [costs[0] * size / sizes[0] for size in sizes]
        axes.loglog(sizes, linear, ":", color="grey", label="linear")
