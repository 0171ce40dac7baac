"""The chart of over-smoothing: the Dirichlet energy after each layer of the trained networks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib import ticker

from suites.reporting import panels, plotting
from suites.reporting.comparison import Comparison, differing_terms
from suites.reporting.plotting import Chart, Style

# On a logarithmic axis, an energy of 0 is drawn here.
LEAST_ENERGY = 1e-8
CAPTION = (
    "Over-smoothing: the Dirichlet energy after each layer of a model's deepest trained network. "
    "It is the mean over the edges of half the squared distance between the ends' features, once "
    "these are scaled to length 1. At 0, neighbours cannot be told apart. A band spans the trials."
)


def chart(
    main: Sequence[Comparison], every: Sequence[Comparison], styles: dict[str, Style]
) -> Chart | None:
    """Draw a panel for each of the `main` comparisons. Its deeper networks may be in `every`."""
    by_panel = {comparison: _deepest(comparison, every, styles) for comparison in main}
    by_panel = {comparison: lines for comparison, lines in by_panel.items() if lines}
    if not by_panel:
        return None
    figure, axes = panels.grid(list(by_panel), "layer", "Dirichlet energy")
    for ax, lines in zip(axes, by_panel.values(), strict=False):
        for name, energies in lines.items():
            layers, style = np.arange(energies.shape[1]) + 1, styles[name]
            ax.plot(layers, energies.mean(0), markersize=3, **style)
            spread = energies.min(0), energies.max(0)
            ax.fill_between(layers, *spread, color=style["color"], alpha=0.12, linewidth=0)
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
        plotting.choose_scale(ax, "y", [e for each in lines.values() for e in each.mean(0)])
    names = dict.fromkeys(name for lines in by_panel.values() for name in lines)
    plotting.legend(figure, [(plotting.short(name), styles[name]) for name in names])
    caption = CAPTION + plotting.left_out(len(axes), len(by_panel), "panels")
    return Chart("smoothing", figure, caption, "over-smoothing, as the Dirichlet energy by layer")


def _deepest(
    main: Comparison, every: Sequence[Comparison], styles: dict[str, Style]
) -> dict[str, np.ndarray]:
    """Return the energies [trials, layers] of each model's deepest row, if it has two layers.

    Where another command swept the depth, its rows are drawn, so that all are as deep.
    """
    alike = [
        other
        for other in every
        if (other.problem, other.recipe, other.part) == (main.problem, main.recipe, main.part)
        and differing_terms(other.terms, main.terms) == {"depth"}
        and "depth" in other.swept_terms
    ]
    deepest: dict[str, np.ndarray] = {}
    for row in (alike[-1] if alike else main).rows:
        trials = [record.energies for record in row.finished if not row.control]
        layers = max(map(len, trials), default=0)
        most_so_far = deepest[row.name].shape[1] if row.name in deepest else 1
        if row.name in styles and layers > most_so_far:
            energies = np.array([trial for trial in trials if len(trial) == layers])
            deepest[row.name] = energies.clip(LEAST_ENERGY)
    return deepest
