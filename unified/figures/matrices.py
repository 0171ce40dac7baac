"""S as matrices: its slices, and which connections share their weights."""

from __future__ import annotations

import collections
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import hsv_to_rgb, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from unified.figures import canvas, captions
from unified.figures.reading import Reader
from unified.figures.window import Window
from unified.forms.base import Signal
from unified.graph import Graph
from unified.layer import Layer

MAX_VERTICES = 40
MAX_SLICES = 12
MAX_LAYERS = 24
SIDE_BY_SIDE = 6
# The letters in one line of a card's caption.
CARD_LETTERS = 52
# Where slices are not sparse, each costs one pass through the layer.
MAX_PROBED = 128
# For sharing. Red and blue are left to the values of S.
COLOURS = (
    "#2a9d3f", "#f2b705", "#8e44ad", "#3d3d3d", "#a6d854", "#8c6d31", "#d9a6ec", "#14594a",
    "#a0a0a0",
)  # fmt: skip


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
    notes = captions.contents(reader, chosen), window.caption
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
        figure, title, *notes, captions.contents(reader, range(read)), window.caption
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
        *_by_layer({name: _heads_and_input(readers[name], shown[name]) for name in readers}),
        window.caption,
    )


def _heads_and_input(reader: Reader, slices: Sequence[int]) -> str:
    return f"{captions.heads(reader, slices)} {captions.source(reader)}".strip()


def _by_layer(notes: Mapping[str, str]) -> list[str]:
    """Give each note once, after the names of the layers that it is about."""
    names = collections.defaultdict(list)
    for name, note in notes.items():
        names[note].append(name)
    return [f"{', '.join(some)}: {note}" for note, some in names.items() if note]


def card(layer: Layer, graph: Graph, name: str) -> Figure:
    """One layer's sharing and three of its slices, with axes and key, as wide as a phone.

    It is laid out in inches, since a report draws dozens and Matplotlib's layout is slow.
    """
    reader, window = Reader(layer, graph, None), Window(graph, None, None, MAX_VERTICES)
    (image, legend, _), chosen = _shared(reader, window), _three(reader, window)
    block = reader.block(chosen, _targets(reader, window), window.vertices)
    scale, keyed = canvas.signed_scale([block]), len(legend) <= len(COLOURS)
    keys = {_listed(used): colour for used, colour in legend.items()} if keyed else {}
    across = min(max(34 // (4 + max(map(len, keys), default=0)), 1), 5)
    side, step, rows = 1.3, 1.9, 1 + (len(chosen) > 1)
    bar = 0.42 + step * rows
    note = textwrap.wrap(_heads_and_input(reader, chosen), CARD_LETTERS)
    height = bar + 0.85 + 0.19 * -(-len(keys) // across) + 0.16 * len(note)
    figure = canvas.page(3.7, height)
    figure.set_layout_engine("none")

    def placed(left: float, top: float, width: float, tall: float) -> Axes:
        return figure.add_axes((left / 3.7, 1 - (top + tall) / height, width / 3.7, tall / height))

    panels = {"sharing": image}
    panels |= {canvas.subscript(k): _coloured(s, scale) for k, s in zip(chosen, block, strict=True)}
    for n, (title, picture) in enumerate(panels.items()):
        _draw(ax := placed(0.5 + 1.83 * (n % 2), 0.55 + step * (n // 2), side, side), picture)
        ax.set_title(title, fontsize=10, pad=3, y=1)
        for axis, size, label in zip(
            (ax.yaxis, ax.xaxis), picture.shape, ("target j", "source i"), strict=False
        ):
            axis.set_ticks(range(0, size, max(1, (size - 1) // 3)))
            axis.set_label_text(label, fontsize=9)
            axis.labelpad = 1
        ax.tick_params(length=2, pad=1, labelsize=9)
    drawn = figure.colorbar(scale, placed(1.15, bar + 0.08, 2.25, 0.11), orientation="horizontal")
    drawn.set_ticks(MaxNLocator(4, symmetric=True))
    drawn.ax.tick_params(labelsize=9)
    figure.text(0.04, 1 - (bar + 0.18) / height, "S[k, j, i]", fontsize=9)
    words = (
        "the slices k that a link uses"
        if keyed
        else f"a colour for each of {len(legend):,} sets of slices"
    )
    figure.text(0.04, 1 - (bar + 0.62) / height, f"Sharing: {words}", fontsize=9)
    if keys:
        figure.legend(
            [Patch(color=tuple(colour)) for colour in keys.values()], keys, loc="upper left",
            bbox_to_anchor=(0.02, 1 - (bar + 0.63) / height), ncols=across, frameon=False,
            fontsize=9, handlelength=1, handletextpad=0.4, columnspacing=1, labelspacing=0.3,
        )  # fmt: skip
    figure.text(0.04, 0.08 / height, "\n".join(note), fontsize=9, color="0.25", va="bottom")
    title = f"{name if len(name) <= 26 else name[:25] + '…'}, K = {reader.slices:,}"
    figure.text(0.04, 1 - 0.22 / height, title, fontsize=11, fontweight="bold", parse_math=False)
    return figure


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
    if count <= len(COLOURS):
        return to_rgba_array(COLOURS)[:count, :3]
    # Irrational steps never repeat a colour, and keep consecutive ones far apart.
    steps = np.arange(count)[:, None] * np.sqrt([5 / 4, 2, 3]) * [0.342, 1, 1] % 1
    hsv = [0.13, 0.55, 0.45] + steps * [0.39, 0.4, 0.5]
    hsv[hsv[:, 0] > 0.43, 0] += 0.32  # from the greens over the blues, to the purples
    return hsv_to_rgb(hsv)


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
