"""S as matrices: its slices, and which connections share their weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from unified.figures import canvas
from unified.figures.reading import Reader
from unified.figures.window import Window
from unified.forms.base import Signal
from unified.graph import Graph
from unified.layer import Layer

MAX_VERTICES = 40
MAX_SLICES = 12
MAX_LAYERS = 24
SIDE_BY_SIDE = 6
# Where slices are not sparse, each costs one pass through the layer.
MAX_PROBED = 128


def slices(
    layer: Layer,
    graph: Graph,
    x: Signal | None = None,
    *,
    slices: Sequence[int] | None = None,
    vertex: int | None = None,
    names: Sequence[object] | None = None,
) -> Figure:
    """Each slice S_k as a matrix: at most 12 slices, on at most 40 vertices."""
    reader, window = Reader(layer, graph, x), Window(graph, vertex, names, MAX_VERTICES)
    view = _targets(reader, window), window.vertices
    chosen = reader.chosen(slices, MAX_SLICES, reader.in_view(*view))
    s = reader.block(chosen, *view)
    figure, axes = canvas.panels(len(chosen), max(3.2, 0.115 * len(window.vertices) + 0.8))
    scale = canvas.signed_scale([s])
    for ax, k, matrix in zip(axes, chosen, s, strict=True):
        _draw(ax, _coloured(matrix, scale))
        _label(ax, reader, window)
        ax.set_title(canvas.subscript(k))
    canvas.colour_bar(figure, scale, axes, "S[k, j, i]")
    notes = canvas.some_slices(len(chosen), reader.slices), window.caption
    return canvas.finish(figure, f"{reader.name}: the slices of S", *notes)


def sharing(
    layer: Layer,
    graph: Graph,
    x: Signal | None = None,
    *,
    vertex: int | None = None,
    names: Sequence[object] | None = None,
) -> Figure:
    """Which connections share weights: a colour for each set of slices, on at most 40 vertices."""
    reader, window = Reader(layer, graph, x), Window(graph, vertex, names, MAX_VERTICES)
    image, legend, read = _shared(reader, window)
    figure = canvas.page(8, 6.6)
    ax = figure.add_subplot()
    _draw(ax, image)
    _label(ax, reader, window)
    many = f"There are {len(legend):,} colours." if len(legend) > MAX_SLICES else ""
    if legend and not many:
        handles = [
            Patch(color=tuple(colour), label=_listed(used)) for used, colour in legend.items()
        ]
        ax.legend(handles=handles, title="slices k", loc="upper left", bbox_to_anchor=(1.01, 1))
    notes = "Connections of one colour draw on the same slices of Θ; white is no connection.", many
    title = f"{reader.name}: weight sharing"
    return canvas.finish(
        figure, title, *notes, canvas.some_slices(read, reader.slices), window.caption
    )


def allocations(
    layers: Mapping[str, Layer],
    graph: Graph,
    x: Signal | None = None,
    *,
    vertex: int | None = None,
    names: Sequence[object] | None = None,
) -> Figure:
    """Up to 24 named layers side by side: the weight sharing of each, over three of its slices."""
    if not isinstance(layers, Mapping) or not 0 < len(layers) <= MAX_LAYERS:
        raise ValueError(f"layers must be a mapping from 1 to {MAX_LAYERS} names to layers")
    readers = {name: Reader(layer, graph, x) for name, layer in layers.items()}
    window = Window(graph, vertex, names, MAX_VERTICES)
    shown = {name: _three(reader, window) for name, reader in readers.items()}
    blocks = {
        name: reader.block(shown[name], _targets(reader, window), window.vertices)
        for name, reader in readers.items()
    }
    scale = canvas.signed_scale(list(blocks.values()))
    bands = -(-len(layers) // SIDE_BY_SIDE)
    columns = -(-len(layers) // bands)
    depths = [len(chosen) + 1 for chosen in shown.values()]
    tops = np.cumsum([0] + [max(depths[n : n + columns]) for n in range(0, len(depths), columns)])
    figure = canvas.page(max(5.0, 1.7 * columns + 1.1), 1.6 * tops[-1] + 0.5 * bands + 1)
    grid = figure.add_gridspec(tops[-1], columns)
    for n, (name, reader) in enumerate(readers.items()):
        top, column = tops[n // columns], n % columns
        ax = figure.add_subplot(grid[top, column])
        _draw(ax, _shared(reader, window)[0])
        ax.set_title(f"{name}\nK = {reader.slices:,}", fontsize=12, fontweight="bold")
        ax.set_ylabel("sharing")
        for row, (k, matrix) in enumerate(zip(shown[name], blocks[name], strict=True), top + 1):
            ax = figure.add_subplot(grid[row, column])
            _draw(ax, _coloured(matrix, scale))
            ax.set_ylabel(canvas.subscript(k), rotation=0, ha="right", va="center", fontsize=12)
    canvas.colour_bar(figure, scale, figure.axes, "S[k, j, i]")
    return canvas.finish(
        figure,
        f"The allocation tensor S of y = Θ·S·x, on a graph of {graph.num_vertices:,} vertices",
        "Rows are targets j, columns sources i. Sharing: connections of one colour use the same "
        "slices of Θ. Below it: the first, middle and last slice of S.",
        window.caption,
    )


def _three(reader: Reader, window: Window) -> list[int]:
    among = reader.in_view(_targets(reader, window), window.vertices)
    return sorted({among[0], among[len(among) // 2], among[-1]})


def _targets(reader: Reader, window: Window) -> np.ndarray:
    return reader.fed_by(window.vertices, MAX_VERTICES)


def _shared(
    reader: Reader, window: Window
) -> tuple[np.ndarray, dict[tuple[int, ...], np.ndarray], int]:
    """The image [J, I, 3], the colour of each set of slices, and how many slices were read."""
    targets = _targets(reader, window)
    read = reader.slices if reader.listed else min(reader.slices, MAX_PROBED)
    rows, sources = reader.rows(range(read), targets)[:, window.vertices].nonzero()
    used: dict[tuple[int, int], tuple[int, ...]] = {}
    for row, i in zip(rows.tolist(), sources.tolist(), strict=True):
        k, j = divmod(row, len(targets))
        used[j, i] = (*used.get((j, i), ()), k)
    sets = sorted(set(used.values()))
    legend = dict(zip(sets, _palette(len(sets)), strict=True))
    image = np.ones((len(targets), len(window.vertices), 3))
    for place, which in used.items():
        image[place] = legend[which]
    return image, legend, read


def _palette(count: int) -> np.ndarray:
    if count <= colormaps["tab10"].N:
        return colormaps["tab10"](np.arange(count))[:, :3]
    # Irrational steps never repeat a colour, and keep consecutive ones far apart.
    steps = np.arange(count)[:, None] * np.sqrt([5 / 4, 2, 3]) * [0.342, 1, 1] % 1
    return hsv_to_rgb([0, 0.45, 0.65] + steps * [1, 0.45, 0.35])


def _listed(used: tuple[int, ...]) -> str:
    if len(used) <= 5:
        return ", ".join(map(str, used))
    return f"{used[0]}, {used[1]}, … {used[-1]} ({len(used)} in all)"


def _coloured(matrix: np.ndarray, scale: ScalarMappable) -> np.ndarray:
    return np.where(matrix[..., None] == 0, 1.0, scale.to_rgba(matrix))


def _draw(ax: Axes, image: np.ndarray) -> None:
    ax.imshow(image, interpolation="nearest")
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_color("0.6")


def _label(ax: Axes, reader: Reader, window: Window) -> None:
    square = reader.targets == reader.sources
    rows = window.labels if square else [str(j) for j in _targets(reader, window)]
    ax.set_xticks(range(len(window.labels)), window.labels, fontsize=7, rotation=90)
    ax.set_yticks(range(len(rows)), rows, fontsize=7)
    ax.tick_params(length=0)
    ax.set(xlabel="source i", ylabel="target j")
