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

from unified.figures import canvas
from unified.figures.reading import Reader
from unified.figures.window import Window
from unified.forms.base import Signal
from unified.graph import Graph
from unified.layer import Layer

MAX_VERTICES = 40
MAX_SLICES = 12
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
    """Row `vertex` of each slice, on the graph: at most 12 slices, on at most 40 vertices.

    `positions` [vertices, 2] replace the automatic layout.
    """
    reader, window = Reader(layer, graph, x), Window(graph, vertex, names, MAX_VERTICES)
    reader.require_square("a drawing on the graph")
    target, chosen = np.array([window.vertex]), reader.chosen(slices, MAX_SLICES)
    if slices is None and reader.listed:  # most of FC's slices serve other vertices
        used = np.unique(reader.rows(range(reader.slices), target).nonzero()[0])
        chosen = used[:MAX_SLICES].tolist() or chosen
    rows = reader.rows(chosen, target)
    shown, places = rows[:, window.vertices].toarray(), window.places(positions)
    figure, axes = canvas.panels(len(chosen), PANEL)
    scale = canvas.signed_scale([shown])
    for ax, k, row, whole in zip(axes, chosen, shown, abs(rows).sum(1), strict=True):
        ax.add_collection(
            LineCollection(list(places[np.transpose(window.edges.nonzero())]), colors="0.8")
        )
        _vertices(ax, window, places, np.where(row[:, None] == 0, 1.0, scale.to_rgba(row)))
        ax.scatter(*places[window.centre], s=420, c="none", edgecolors="black", lw=2, zorder=3)
        share = np.abs(row).sum() / whole if whole else 1.0
        ax.set_title(
            canvas.subscript(k) + (f" ({share:.0%} of its weight)" if share < 0.995 else "")
        )
    canvas.colour_bar(figure, scale, axes, "S[k, j, i]")
    title = f"{reader.name}: what vertex {window.labels[window.centre]} receives"
    notes = canvas.some_slices(len(chosen), reader.slices), window.caption
    return canvas.finish(
        figure, title, "The ring marks the target j; a source i is coloured by its weight.", *notes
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
    """Each arc's coefficient against an even split: at most 12 heads, on at most 40 vertices."""
    reader, window = Reader(layer, graph, x), Window(graph, vertex, names, MAX_VERTICES)
    reader.require_square("a drawing on the graph")
    chosen, places = reader.chosen(slices, MAX_SLICES), window.places(positions)
    rows = abs(reader.rows(chosen, window.vertices))
    # Counted on the graph, since a coefficient that underflows to 0 is still one of the split.
    arcs = reader.graph.adjacency(weighted=False)
    sources = (np.diff(arcs.indptr) + 1 - arcs.diagonal())[window.vertices]
    even = rows.sum(1).reshape(len(chosen), -1) / sources
    s = rows[:, window.vertices].toarray().reshape(len(chosen), len(places), len(places))
    ratios = np.divide(s, even[..., None], out=np.ones_like(s), where=even[..., None] > 0)
    doublings = np.log2(ratios.clip(1 / 8, 8))
    j, i = arcs[window.vertices][:, window.vertices].nonzero()
    on_arcs, on_loops = doublings[:, j, i], doublings.diagonal(axis1=1, axis2=2)
    top = max(np.abs(on_arcs).max(initial=0), np.abs(on_loops).max(), 0.05)
    scale = ScalarMappable(Normalize(-top, top), "coolwarm")
    figure, axes = canvas.panels(len(chosen), PANEL)
    halves = list(np.stack([places[j], (places[j] + places[i]) / 2], 1))
    for ax, k, arc, loop in zip(axes, chosen, on_arcs, on_loops, strict=True):
        ax.add_collection(LineCollection(halves, colors=scale.to_rgba(arc), linewidths=3))
        _vertices(ax, window, places, scale.to_rgba(loop))
        ax.set_title(f"head {k}")
    bar = figure.colorbar(scale, ax=axes, shrink=0.7, aspect=25, label="coefficient / even split")
    ticks = np.linspace(-top, top, 5)
    bar.set_ticks(list(ticks), labels=[f"{2**tick:.2f}×" for tick in ticks], fontsize=9)
    return canvas.finish(
        figure,
        f"{reader.name}: attention",
        "The half of an edge next to a vertex is what that vertex takes from the other end; its "
        "own colour is what it takes from itself.",
        "x is random." if x is None else "",
        canvas.some_slices(len(chosen), reader.slices),
        window.caption,
    )


def _vertices(ax: Axes, window: Window, places: np.ndarray, colours: np.ndarray) -> None:
    ax.scatter(*places.T, s=170, c=colours, edgecolors="0.4", linewidths=0.6, zorder=3)
    inside = max(map(len, window.labels)) <= 2
    for label, place, colour in zip(window.labels, places, colours, strict=True):
        ink = "white" if inside and colour[:3].mean() < 0.5 else "black"
        halo = [] if inside else [withStroke(linewidth=2, foreground="white")]
        ax.annotate(
            label, place, (0, 0 if inside else 10), textcoords="offset points",
            ha="center", va="center", fontsize=7, color=ink, path_effects=halo, zorder=4,
        )  # fmt: skip
    ax.margins(0.08)
    ax.set_axis_off()
