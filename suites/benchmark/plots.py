"""Time and memory against arcs, or against terms."""

from __future__ import annotations

import io
from pathlib import Path

from matplotlib.figure import Figure

from suites.benchmark import targets
from suites.benchmark.cases import LABELS, OURS
from suites.benchmark.results import Result
from suites.store import ownership

STYLES = {OURS: ("#0072b2", "o"), "edge_index": ("#d55e00", "s"), "csr": ("#009e73", "^")}


def draw(path: Path, results: list[Result], group: str, device: str) -> bool:
    """A column for each model. False if nothing was timed."""
    if not (series := targets.series(results, group)):
        return False
    figure = Figure((1 + 2.6 * len(series), 5.6), layout="constrained")
    grid = figure.subplots(2, len(series), sharex=True, sharey="row", squeeze=False)
    for (above, below), (model, points) in zip(grid.T, series.items(), strict=True):
        for name, (colour, marker) in STYLES.items():
            timed = [(size, one.timed[name]) for size, one in points if name in one.timed]
            if not timed:
                continue
            sizes = [size for size, _ in timed]
            times, peaks = [e.train_ms[1] for _, e in timed], [e.peak_mib or 0 for _, e in timed]
            for axes, values in ((above, times), (below, peaks)):
                axes.loglog(sizes, values, color=colour, marker=marker, label=LABELS[name])
                if name == OURS:
                    linear = [values[0] * size / sizes[0] for size in sizes]
                    axes.loglog(sizes, linear, ":", color="grey", label="linear")
        above.set_title(model)
        below.set_xlabel(group)
        if group == "terms":
            ticks = [size for size, _ in points]
            below.set_xticks(ticks, map(str, ticks))
            below.set_xticks([], minor=True)
    for axes in grid.flat:
        axes.grid(alpha=0.3)
    grid[0, 0].set_ylabel(f"forward and backward, ms ({'GPU' if device == 'cuda' else 'CPU'})")
    grid[1, 0].set_ylabel("peak memory, MiB")
    keys = {line.get_label(): line for axes in grid[0] for line in axes.lines}
    figure.legend(keys.values(), map(str, keys), loc="outside upper center", ncols=4, frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    ownership.write(path.parent, path, picture.getvalue())
    return True
