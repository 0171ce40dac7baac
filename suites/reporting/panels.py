"""Charts that have a panel for each comparison, and one style for each model in all of them."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suites.reporting import plotting, wording
from suites.reporting.comparison import Comparison
from suites.reporting.formats import printable
from suites.reporting.plotting import COLUMN_WIDTH, MAX_LINES, WIDTH, Style

# Up to the first number of panels stand in pairs. More would be too tall for a page.
MOST_IN_PAIRS, MOST_PANELS = 6, 12


def model_styles(comparisons: Sequence[Comparison]) -> dict[str, Style]:
    """Style the models by their names. Of too many, take those that come nearest to the top."""
    places: dict[str, int] = {}
    for comparison in comparisons:
        for row in comparison.in_given_order:
            name, place = comparison.name_across_datasets(row), comparison.ranked.index(row)
            places[name] = min(place, places.get(name, place))
    best = sorted(places, key=places.__getitem__)[:MAX_LINES]
    return plotting.line_styles([name for name in places if name in best])


def grid(
    comparisons: Sequence[Comparison], x_label: str, y_label: str = "", without: str = ""
) -> tuple[Figure, list[Axes]]:
    """Start a chart of the first comparisons. Their titles leave out the key `without`.

    The y axis is each one's score, unless it has a `y_label`.
    """
    shown = comparisons[:MOST_PANELS]
    across = min(len(shown), 2) if len(shown) <= MOST_IN_PAIRS else 3
    down, width = math.ceil(len(shown) / across), max(COLUMN_WIDTH, WIDTH * across / 2)
    figure = Figure((width, 0.3 + 1.65 * down), layout="constrained")
    letters = round(12 * width / across)
    axes = [figure.add_subplot(down, across, place + 1) for place in range(len(shown))]
    titles = wording.headings(shown, without)
    y_labels = [y_label or plotting.score_label(each.part, each.metric) for each in shown]
    for place, (ax, comparison) in enumerate(zip(axes, shown, strict=True)):
        ax.set_title(textwrap.fill(printable(titles[comparison]), letters), fontsize=8)
        ax.set_xlabel(textwrap.fill(printable(x_label), letters))
        if place % across == 0 or y_labels[place] != y_labels[place - 1]:
            ax.set_ylabel(y_labels[place])
    return figure, axes
