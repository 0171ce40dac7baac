"""The critical-difference diagram (Demšar, 2006), with a line for each model so that dozens fit."""

from __future__ import annotations

from matplotlib import ticker

from suites.reporting import plotting
from suites.reporting.plotting import ACCENT, INK, MAX_ROWS, Chart
from suites.reporting.ranks import Ranking

# This is the distance between two groups' bars, in lines of text.
PITCH = 0.4


def chart(ranking: Ranking) -> Chart:
    """Draw the mean ranks, with a bar over each group that they can't tell apart."""
    means, groups = dict(list(ranking.means.items())[:MAX_ROWS]), ranking.groups
    labels = [f"{plotting.short(name)} ({rank:.2f})" for name, rank in means.items()]
    figure, ax = plotting.forest(
        labels, f"mean rank over {ranking.datasets} data sets; 1 is the best"
    )
    top = -1.2 - PITCH * len(groups)
    for y, rank in enumerate(means.values()):
        ax.plot([rank, rank], [y, top + 0.8], color="#b4b4b4", linewidth=0.6)
        ax.plot(rank, y, "o", color=INK)
    for n, group in enumerate(groups):
        ends = ranking.means[group[0]], ranking.means[group[-1]]
        height = top + 0.8 + PITCH * n
        ax.plot(ends, [height] * 2, color="black", linewidth=2.5, solid_capstyle="round")
    ax.plot([1, 1 + ranking.critical], [top] * 2, "|-", color=ACCENT)
    ax.text(1, top - 0.35, f"critical difference: {ranking.critical:.2f}", color=ACCENT)
    right = max(len(ranking.means), 1 + ranking.critical)
    ax.set(xlim=(1 - right / 50, right * 1.02), ylim=(len(means) - 0.4, top - 1.2))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(16, integer=True))
    figure.set_figheight(figure.get_figheight() + 0.22 * (1 - top))
    caption = "Mean ranks. A black bar joins models that their ranks can't tell apart."
    return Chart("ranks", figure, caption + plotting.left_out(len(means), len(ranking.means)))
