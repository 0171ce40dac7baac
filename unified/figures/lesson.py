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

MAX_LAYERS, MAX_VERTICES = 4, 16
# On one arc. Any more are counted.
MAX_TERMS = 3
PANEL = 4.1  # inches


class Panel(NamedTuple):
    """`row` is S[:, j, shown vertices]."""

    title: str
    about: str
    row: np.ndarray
    hidden: bool
    heads: str
    varies: bool


def side_by_side(
    layers: Mapping[str, Layer],
    graph: Graph,
    inputs: Sequence[Signal] | None = None,
    *,
    vertex: int | None = None,
    names: Sequence[object] | None = None,
    positions: Any = None,
) -> Figure:
    """Up to 4 named layers in a row, at one vertex and on one scale, with S's numbers on the arcs.

    A layer whose S differs between the two `inputs` is drawn for both. They are seeded noise by
    default. Of the vertices that feed this one, the 15 nearest are shown.
    """
    if not isinstance(layers, Mapping) or not 0 < len(layers) <= MAX_LAYERS:
        raise ValueError(f"layers must be a mapping from 1 to {MAX_LAYERS} names to layers")
    if inputs is not None and len(inputs) != 2:
        raise ValueError(f"inputs must be two signals, got {len(inputs)}")
    window = Window(graph, vertex, names, MAX_VERTICES)
    panels = [one for item in layers.items() for one in _panels(*item, graph, inputs, window)]
    fed = np.any([panel.row.any(0) for panel in panels], 0)
    fed[window.centre] = True
    values = np.concatenate([panel.row.ravel() for panel in panels])
    top = float(np.abs(values).max()) or 1.0
    signed = bool((values < 0).any())
    scale = ScalarMappable(Normalize(-top * signed, top), "coolwarm" if signed else "viridis_r")

    figure = canvas.page(PANEL * len(panels) + 1, PANEL + 1.5)
    axes = [figure.add_subplot(1, len(panels), n + 1) for n in range(len(panels))]
    places = window.places(positions)
    for ax, panel in zip(axes, panels, strict=True):
        _draw(ax, panel, window, places, fed, scale)
    figure.colorbar(scale, ax=axes, shrink=0.75, aspect=25, pad=0.01, label="S[k, j, i]")
    return canvas.finish(
        figure,
        f"What vertex j = {window.labels[window.centre]} receives: y[j] = Σ S[k, j, i] · Θₖ · x[i]",
        "Each arrow has its entry of S, and the matrix Θₖ that it multiplies. The number in the "
        "ringed vertex is what it takes from itself. Arrows with one Θₖ share their parameters.",
        *dict.fromkeys(panel.heads for panel in panels),
        _inputs(inputs) if any(panel.varies for panel in panels) else "",
        "Some sources lie outside the picture." if any(panel.hidden for panel in panels) else "",
    )


def _inputs(inputs: Sequence[Signal] | None) -> str:
    if inputs is None:
        return "The two inputs are draws of random normal features."
    return "The two inputs are the given ones."


def _panels(
    name: str, layer: Layer, graph: Graph, inputs: Sequence[Signal] | None, window: Window
) -> list[Panel]:
    seeded, found = torch.Generator().manual_seed(0), []
    size = graph.num_vertices, getattr(layer, "in_channels", 1)
    for x in 2 * torch.randn(2, *size, generator=seeded) if inputs is None else inputs:
        (reader := Reader(layer, graph, x)).require_square("a drawing on the graph")
        whole = reader.rows(range(reader.slices), np.array([window.vertex]))
        found.append(
            (row := whole[:, window.vertices].toarray(), whole.nnz > np.count_nonzero(row))
        )
    used = int(found[0][0].any(1).sum())
    matrices = "one Θ" if used == 1 else f"{used} different Θₖ"
    heads = captions.heads(reader, range(reader.slices))
    heads = f"{name}: {heads}" if heads else ""
    if np.allclose(found[0][0], found[1][0]):
        same = "both inputs" if reader.depends_on_input else "every input"
        return [Panel(name, f"the same S for {same}; {matrices}", *found[0], heads, False)]
    titles = (f"{name}, {which} input" for which in ("first", "second"))
    about = f"S moves with the input; {matrices}"
    return [
        Panel(title, about, *one, heads, True) for title, one in zip(titles, found, strict=True)
    ]


def _label(weights: np.ndarray) -> str:
    used = np.flatnonzero(weights).tolist()
    terms = [
        f"{weights[k]:.2f}".removesuffix(".00").replace("-", "−")
        + f" {canvas.subscript(k, 'Θ') if len(weights) > 1 else 'Θ'}"
        for k in used
    ]
    if len(terms) > MAX_TERMS:
        terms[MAX_TERMS - 1 :] = [f"+ {len(terms) - MAX_TERMS + 1} more"]
    return "\n".join(terms)


def _draw(
    ax: Axes, panel: Panel, window: Window, places: np.ndarray, fed: np.ndarray,
    scale: ScalarMappable,
) -> None:  # fmt: skip
    """An arrow has the colour of its largest entry."""
    target = places[window.centre]
    box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "0.75", "lw": 0.5}
    text: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 10, "zorder": 4}
    for i in np.flatnonzero(fed):
        weights, own = panel.row[:, i], i == window.centre
        colour = scale.to_rgba(weights[np.abs(weights).argmax()]) if weights.any() else "0.8"
        edge = {"mec": colour, "mew": 5, "ms": 50} if own else {"mec": "0.4", "mew": 1, "ms": 22}
        ax.plot(*places[i], "o", mfc="white", zorder=3, **edge)
        name = f"j = {window.labels[i]}\n{_label(weights)}".strip() if own else window.labels[i]
        ax.annotate(name, places[i], **text).set_fontsize(10 if name.count("\n") < 2 else 7)
        if weights.any() and not own:
            ax.add_patch(FancyArrowPatch(
                places[i], target, arrowstyle="-|>", mutation_scale=16, lw=3.5, color=colour,
                shrinkA=12, shrinkB=28,
            ))  # fmt: skip
            ax.annotate(_label(weights), 0.68 * places[i] + 0.32 * target, bbox=box, **text)
    ax.set_title(f"{panel.title}\n{panel.about}", fontsize=11)
    ax.margins(0.1)
    ax.set_axis_off()
