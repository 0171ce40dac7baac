"""The chart of the learning curves."""

from __future__ import annotations

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suites.reporting import plotting
from suites.reporting.comparison import Comparison
from suites.reporting.plotting import TICK_STEPS, WIDTH, Chart, Style
from suites.reporting.rows import ResultRow

MAX_POINTS = 400


def chart(comparison: Comparison) -> Chart | None:
    """Draw the best rows' losses and validation scores against the epoch."""
    styles, metric = plotting.row_styles(comparison), comparison.metric
    labels_and_scales = {
        "train_loss": ("training loss", 1),
        "validation_loss": ("validation loss", 1),
        f"validation_{metric.name}": (plotting.score_label("validation", metric), metric.scale),
    }
    panels = {}
    for name in labels_and_scales:
        means = {row: row.curve(name) for row in styles}
        curves = {row: curve for row, curve in means.items() if np.isfinite(curve).any()}
        if curves:
            panels[name] = curves
    if not panels:
        return None
    figure = Figure((WIDTH, 1.9), layout="constrained")
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for ax, (name, curves) in zip(axes, panels.items(), strict=True):
        label, scale = labels_and_scales[name]
        _draw_panel(ax, curves, styles, scale)
        ax.set(xlabel="epoch", ylabel=label)
    keys = [
        (plotting.row_label(row), _line_style(style, row.curve("train_loss")))
        for row, style in styles.items()
        if any(row in curves for curves in panels.values())
    ]
    plotting.legend(figure, keys)
    caption = "Learning curves: the mean of a model's finished trials, until the first one stops."
    return Chart("curves", figure, caption + plotting.left_out(len(styles), len(comparison.scored)))


def _draw_panel(
    ax: Axes, curves: dict[ResultRow, np.ndarray], styles: dict[ResultRow, Style], scale: int
) -> None:
    for row, curve in curves.items():
        epochs = np.unique(np.linspace(0, len(curve) - 1, MAX_POINTS).round().astype(int))
        ax.plot(epochs + 1, scale * curve[epochs], linewidth=1, **_line_style(styles[row], curve))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=TICK_STEPS, integer=True, min_n_ticks=1))
    if scale == 1:  # a score in percent keeps a linear axis
        values = np.concatenate(list(curves.values()))
        plotting.choose_scale(ax, "y", values[np.isfinite(values)].tolist())


def _line_style(style: Style, curve: np.ndarray) -> Style:
    """Keep the marker only for a curve of one epoch, which has no line."""
    return style | {"marker": ""} if len(curve) > 1 else style
