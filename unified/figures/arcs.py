"""S drawn on the graph itself: what one vertex receives, and where attention goes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from unified.figures import canvas, captions
from unified.figures.reading import Reader
from unified.figures.window import Window
from unified.forms.base import Signal
from unified.graph import Graph
from unified.layer import Layer
from unified.layers.attention import Attention

MAX_VERTICES = 40
# Fewer where there is a choice: a large graph's hubs crowd the page.
NEIGHBOURHOOD = 25
MAX_SLICES = 12
# Attention beyond this many doublings or halvings of an even split has the scale's end colour.
MAX_DOUBLINGS = 3
PANEL = 4.0  # inches


def receives(
    layer: Layer,
    graph: Graph,
    x: Signal | None = None,
    *,
    vertex: int | None = None,
    slices: Sequence[int] | None = None,
    names: Sequence[object] | None = None,
    positions: Any = None,
) -> Figure:
    """Draw row `vertex` of each slice on the graph: at most 12 slices, on at most 40 vertices.

    `positions` [vertices, 2] replace the automatic layout.
    """
    reader, window = Reader(layer, graph, x), _window(graph, vertex, names)
    reader.require_square("a drawing on the graph")
    target = np.array([window.vertex])
    chosen = reader.chosen(slices, MAX_SLICES, reader.in_view(target, window.vertices))
    rows = reader.rows(chosen, target)
    shown, places = rows[:, window.vertices].toarray(), window.places(positions)
    figure, axes = canvas.panels(len(chosen), PANEL)
    scale = canvas.signed_scale([shown])
    edges = list(places[np.transpose(window.edges.nonzero())])
    for ax, k, row, total in zip(axes, chosen, shown, abs(rows).sum(1), strict=True):
        ax.add_collection(LineCollection(edges, colors="0.8"))
        _draw_vertices(ax, window, places, np.where(row[:, None] == 0, 1.0, scale.to_rgba(row)))
        ax.plot(*places[window.centre], "o", ms=20, mfc="none", mec="black", mew=2, zorder=3)
        title = canvas.subscript(k)
        share = np.abs(row).sum() / total if total else 1.0
        if share < 0.995:
            title += f" ({share:.0%} of its weight)"
        ax.set_title(title)
    canvas.colour_bar(figure, scale, axes, "S[k, j, i]")
    return canvas.finish(
        figure,
        f"{reader.name}: what vertex {window.labels[window.centre]} receives",
        "The ring marks the target j; a source i is coloured by its weight.",
        captions.contents(reader, chosen),
        window.caption,
    )


def attention(
    layer: Layer,
    graph: Graph,
    x: Signal | None = None,
    *,
    vertex: int | None = None,
    slices: Sequence[int] | None = None,
    names: Sequence[object] | None = None,
    positions: Any = None,
) -> Figure:
    """Draw each arc's coefficient against an even split, for at most 12 heads and 40 vertices."""
    reader, window = Reader(layer, graph, x), _window(graph, vertex, names)
    reader.require_square("a drawing on the graph")
    heads = range(len(layer.weight)) if isinstance(layer, Attention) else None
    chosen, places = reader.chosen(slices, MAX_SLICES, heads), window.places(positions)
    # Counted on the graph, since a coefficient that underflows to 0 is still one of the split.
    arcs = reader.graph.adjacency(weighted=False)
    loops = np.ones(arcs.shape[0]) if getattr(layer, "loops", True) else arcs.diagonal()
    source_counts = (arcs.sum(1) + loops - arcs.diagonal())[window.vertices].clip(1)
    doublings = _doublings(reader, chosen, window.vertices, source_counts)
    has_loop = loops[window.vertices] > 0
    j, i = arcs[window.vertices][:, window.vertices].nonzero()
    on_arcs = doublings[:, j, i]
    on_loops = doublings.diagonal(axis1=1, axis2=2) * has_loop
    limit = max(np.abs(on_arcs).max(initial=0), np.abs(on_loops).max(), 0.05)
    scale = ScalarMappable(Normalize(-limit, limit), "coolwarm")

    figure, axes = canvas.panels(len(chosen), PANEL)
    halves = list(np.stack([places[j], (places[j] + places[i]) / 2], 1))
    for ax, k, arc, loop in zip(axes, chosen, on_arcs, on_loops, strict=True):
        ax.add_collection(LineCollection(halves, colors=scale.to_rgba(arc), linewidths=3))
        _draw_vertices(ax, window, places, np.where(has_loop[:, None], scale.to_rgba(loop), 1.0))
        ax.set_title(f"head {k}")
    extend = "both" if limit >= MAX_DOUBLINGS else "neither"
    label = "coefficient / even split, on a log scale"
    bar = figure.colorbar(scale, ax=axes, shrink=0.7, extend=extend, label=label)
    ticks = np.linspace(-limit, limit, 5)
    bar.set_ticks(list(ticks), labels=[f"{2**tick:.2f}×" for tick in ticks], fontsize=9)
    return canvas.finish(
        figure,
        f"{reader.name}: attention",
        "The half of an edge next to a vertex is what that vertex takes from the other end; its "
        "own colour is what it takes from itself, and white is nothing.",
        captions.heads(reader, chosen) or captions.some_slices(len(chosen), reader.slices),
        captions.source(reader),
        window.caption,
    )


def _doublings(
    reader: Reader, slices: Sequence[int], vertices: np.ndarray, source_counts: np.ndarray
) -> np.ndarray:
    """Return log₂ of each |S[k, j, i]| over an even split of its row, on these vertices."""
    rows = abs(reader.rows(slices, vertices))
    even = (rows.sum(1).reshape(len(slices), -1) / source_counts)[..., None]
    s = rows[:, vertices].toarray().reshape(len(slices), len(vertices), len(vertices))
    ratios = np.divide(s, even, out=np.ones_like(s), where=even > 0)
    return np.log2(ratios.clip(2.0**-MAX_DOUBLINGS, 2.0**MAX_DOUBLINGS))


def _window(graph: Graph, vertex: int | None, names: Sequence[object] | None) -> Window:
    limit = MAX_VERTICES if graph.num_vertices <= MAX_VERTICES else NEIGHBOURHOOD
    return Window(graph, vertex, names, limit)


def _draw_vertices(ax: Axes, window: Window, places: np.ndarray, colours: np.ndarray) -> None:
    ax.scatter(
        places[:, 0], places[:, 1], s=170, c=colours, edgecolors="0.4", linewidths=0.6, zorder=3
    )
    inside = max(map(len, window.labels)) <= 2
    for label, place, colour in zip(window.labels, places, colours, strict=True):
        ink = "white" if inside and colour[:3].mean() < 0.5 else "black"
        halo = [] if inside else [withStroke(linewidth=2, foreground="white")]
        ax.annotate(
            label,
            place,
            (0, 0 if inside else 10),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=7,
            color=ink,
            path_effects=halo,
            zorder=4,
        )
    ax.margins(0.08)
    ax.set_axis_off()
