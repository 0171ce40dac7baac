"""The figure for a class: what one vertex receives under several layers, with the numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from unified.figures import canvas, captions
from unified.figures.reading import Reader
from unified.figures.window import Window
from unified.forms.base import Signal
from unified.graph import Graph
from unified.layer import Layer

MAX_LAYERS = 4
MAX_VERTICES = 16
# The label of one arc has at most this many terms, and counts the rest.
MAX_TERMS = 3
PANEL = 4.1  # inches


class Panel(NamedTuple):
    """What one layer gives the vertex j, for one input."""

    title: str
    subtitle: str
    row: np.ndarray  # S[:, j, shown vertices]
    has_hidden_sources: bool
    heads_note: str
    varies_with_input: bool


def side_by_side(
    layers: Mapping[str, Layer],
    graph: Graph,
    inputs: Sequence[Signal] | None = None,
    *,
    vertex: int | None = None,
    names: Sequence[object] | None = None,
    positions: Any = None,
) -> Figure:
    """Draw up to 4 named layers at one vertex and on one scale, with S's numbers on the arcs.

    A layer whose S differs between the two `inputs` is drawn for both. They are seeded noise by
    default. Of the vertices that feed this one, the 15 nearest are shown.
    """
    if not isinstance(layers, Mapping) or not 0 < len(layers) <= MAX_LAYERS:
        raise ValueError(f"layers must be a mapping from 1 to {MAX_LAYERS} names to layers")
    if inputs is not None and len(inputs) != 2:
        raise ValueError(f"inputs must be two signals, got {len(inputs)}")
    window = Window(graph, vertex, names, MAX_VERTICES)
    panels = []
    for name, layer in layers.items():
        panels += _panels(name, layer, graph, inputs, window)
    is_drawn = np.any([panel.row.any(0) for panel in panels], 0)
    is_drawn[window.centre] = True
    scale = _scale(np.concatenate([panel.row.ravel() for panel in panels]))

    figure = canvas.page(PANEL * len(panels) + 1, PANEL + 1.5)
    axes = [figure.add_subplot(1, len(panels), n + 1) for n in range(len(panels))]
    places = window.places(positions)
    for ax, panel in zip(axes, panels, strict=True):
        _draw(ax, panel, window, places, is_drawn, scale)
    figure.colorbar(scale, ax=axes, shrink=0.75, aspect=25, pad=0.01, label="S[k, j, i]")
    notes = list(dict.fromkeys(panel.heads_note for panel in panels))
    if any(panel.varies_with_input for panel in panels):
        notes.append(_inputs_note(inputs))
    if any(panel.has_hidden_sources for panel in panels):
        notes.append("Some sources lie outside the picture.")
    return canvas.finish(
        figure,
        f"What vertex j = {window.labels[window.centre]} receives: y[j] = Σ S[k, j, i] · Θₖ · x[i]",
        "Each arrow has its entry of S, and the matrix Θₖ that it multiplies. The number in the "
        "ringed vertex is what it takes from itself. Arrows with one Θₖ share their parameters.",
        *notes,
    )


def _scale(values: np.ndarray) -> ScalarMappable:
    limit = float(np.abs(values).max()) or 1.0
    if (values < 0).any():
        return ScalarMappable(Normalize(-limit, limit), "coolwarm")
    return ScalarMappable(Normalize(0, limit), "viridis_r")


def _inputs_note(inputs: Sequence[Signal] | None) -> str:
    if inputs is None:
        return "The two inputs are draws of random normal features."
    return "The two inputs are the given ones."


def _panels(
    name: str, layer: Layer, graph: Graph, inputs: Sequence[Signal] | None, window: Window
) -> list[Panel]:
    """Return one panel for the layer, or one for each input if its S differs between them."""
    if inputs is None:
        size = graph.num_vertices, getattr(layer, "in_channels", 1)
        inputs = list(2 * torch.randn(2, *size, generator=torch.Generator().manual_seed(0)))
    rows, hidden = [], []
    for x in inputs:
        reader = Reader(layer, graph, x)
        reader.require_square("a drawing on the graph")
        whole_row = reader.rows(range(reader.slices), np.array([window.vertex]))
        rows.append(whole_row[:, window.vertices].toarray())
        hidden.append(whole_row.nnz > np.count_nonzero(rows[-1]))
    used_slices = int(rows[0].any(1).sum())
    matrices = "one Θ" if used_slices == 1 else f"{used_slices} different Θₖ"
    heads = captions.heads(reader, range(reader.slices))
    note = f"{name}: {heads}" if heads else ""
    if np.allclose(rows[0], rows[1]):
        which = "both inputs" if reader.depends_on_input else "every input"
        subtitle = f"the same S for {which}; {matrices}"
        return [Panel(name, subtitle, rows[0], hidden[0], note, varies_with_input=False)]
    subtitle = f"S moves with the input; {matrices}"
    return [
        Panel(f"{name}, {which} input", subtitle, rows[n], hidden[n], note, varies_with_input=True)
        for n, which in enumerate(("first", "second"))
    ]


def _label(weights: np.ndarray) -> str:
    """Write an arc's entries [K] as terms such as "0.25 Θ₁", one on each line."""
    terms = []
    for k in np.flatnonzero(weights).tolist():
        number = f"{weights[k]:.2f}".removesuffix(".00").replace("-", "−")
        matrix = canvas.subscript(k, "Θ") if len(weights) > 1 else "Θ"
        terms.append(f"{number} {matrix}")
    if len(terms) > MAX_TERMS:
        terms[MAX_TERMS - 1 :] = [f"+ {len(terms) - MAX_TERMS + 1} more"]
    return "\n".join(terms)


def _draw(
    ax: Axes,
    panel: Panel,
    window: Window,
    places: np.ndarray,
    is_drawn: np.ndarray,
    scale: ScalarMappable,
) -> None:
    """Draw the sources and their arrows. An arrow has the colour of its largest entry."""
    target = places[window.centre]
    box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "0.75", "lw": 0.5}
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 10, "zorder": 4}
    for i in np.flatnonzero(is_drawn):
        weights, is_target = panel.row[:, i], i == window.centre
        colour = scale.to_rgba(weights[np.abs(weights).argmax()]) if weights.any() else "0.8"
        if is_target:
            ax.plot(*places[i], "o", mfc="white", zorder=3, mec=colour, mew=5, ms=50)
            name = f"j = {window.labels[i]}\n{_label(weights)}".strip()
        else:
            ax.plot(*places[i], "o", mfc="white", zorder=3, mec="0.4", mew=1, ms=22)
            name = window.labels[i]
        ax.annotate(name, places[i], **style).set_fontsize(10 if name.count("\n") < 2 else 7)
        if weights.any() and not is_target:
            arrow = FancyArrowPatch(
                places[i],
                target,
                arrowstyle="-|>",
                mutation_scale=16,
                lw=3.5,
                color=colour,
                shrinkA=12,
                shrinkB=28,
            )
            ax.add_patch(arrow)
            ax.annotate(_label(weights), 0.68 * places[i] + 0.32 * target, bbox=box, **style)
    ax.set_title(f"{panel.title}\n{panel.subtitle}", fontsize=11)
    ax.margins(0.1)
    ax.set_axis_off()
