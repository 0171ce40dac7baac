"""S as matrices: its slices, and which connections share their weights."""

from __future__ import annotations

import collections
import math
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
LAYERS_PER_ROW = 6
CARD_WIDTH = 3.7  # inches
# The letters in one line of a card's caption.
CARD_LETTERS = 52
# Where slices are not sparse, each costs one pass through the layer.
MAX_PROBED = 128
# The colours of weight sharing. Red and blue are left to the values of S.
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
    """Draw each slice S_k as a matrix: at most 12 slices, on at most 40 vertices."""
    reader, window = Reader(layer, graph, x), Window(graph, vertex, names, MAX_VERTICES)
    view = _targets(reader, window), window.vertices
    chosen = reader.chosen(slices, MAX_SLICES, reader.in_view(*view))
    s = reader.block(chosen, *view)
    figure, axes = canvas.panels(len(chosen), max(3.2, 0.115 * len(window.vertices) + 0.8))
    scale = canvas.signed_scale([s])
    for ax, k, matrix in zip(axes, chosen, s, strict=True):
        _draw(ax, _coloured(matrix, scale))
        _label_axes(ax, reader, window)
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
    """Draw which connections share weights, on at most 40 vertices.

    Each set of slices has its own colour.
    """
    reader, window = Reader(layer, graph, x), Window(graph, vertex, names, MAX_VERTICES)
    image, legend, slices_read = _sharing_image(reader, window)
    figure = canvas.page(8, 6.6)
    ax = figure.add_subplot()
    _draw(ax, image)
    _label_axes(ax, reader, window)
    notes = ["Connections of one colour draw on the same slices of Θ; white is no connection."]
    if len(legend) > MAX_SLICES:
        notes.append(f"There are {len(legend):,} colours.")
    elif legend:
        handles = [
            Patch(color=tuple(colour), label=_slices_label(used)) for used, colour in legend.items()
        ]
        ax.legend(handles=handles, title="slices k", loc="upper left", bbox_to_anchor=(1.01, 1))
    notes += [captions.contents(reader, range(slices_read)), window.caption]
    return canvas.finish(figure, f"{reader.name}: weight sharing", *notes)


def allocations(
    layers: Mapping[str, Layer],
    graph: Graph,
    x: Signal | None = None,
    *,
    vertex: int | None = None,
    names: Sequence[object] | None = None,
) -> Figure:
    """Draw up to 24 named layers side by side: each one's weight sharing, over three slices."""
    if not isinstance(layers, Mapping) or not 0 < len(layers) <= MAX_LAYERS:
        raise ValueError(f"layers must be a mapping from 1 to {MAX_LAYERS} names to layers")
    readers = {name: Reader(layer, graph, x) for name, layer in layers.items()}
    window = Window(graph, vertex, names, MAX_VERTICES)
    shown = {name: _first_middle_last(reader, window) for name, reader in readers.items()}
    blocks = {
        name: reader.block(shown[name], _targets(reader, window), window.vertices)
        for name, reader in readers.items()
    }
    scale = canvas.signed_scale(list(blocks.values()))
    # Each band of layers is as many panels deep as its deepest layer.
    bands = math.ceil(len(layers) / LAYERS_PER_ROW)
    columns = math.ceil(len(layers) / bands)
    depths = [len(chosen) + 1 for chosen in shown.values()]
    band_depths = [max(depths[n : n + columns]) for n in range(0, len(depths), columns)]
    tops = np.cumsum([0, *band_depths])
    figure = canvas.page(max(5.0, 1.7 * columns + 1.1), 1.6 * tops[-1] + 0.5 * bands + 1)
    grid = figure.add_gridspec(tops[-1], columns)
    for n, (name, reader) in enumerate(readers.items()):
        top, column = tops[n // columns], n % columns
        ax = figure.add_subplot(grid[top, column])
        _draw(ax, _sharing_image(reader, window)[0])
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
    names_by_note = collections.defaultdict(list)
    for name, note in notes.items():
        names_by_note[note].append(name)
    return [f"{', '.join(names)}: {note}" for note, names in names_by_note.items() if note]


def card(layer: Layer, graph: Graph, name: str) -> Figure:
    """Draw one layer's sharing and three of its slices, with axes and key, as wide as a phone.

    It is laid out in inches, since a report draws dozens and Matplotlib's layout is slow.
    """
    reader, window = Reader(layer, graph, None), Window(graph, None, None, MAX_VERTICES)
    image, legend, _ = _sharing_image(reader, window)
    chosen = _first_middle_last(reader, window)
    block = reader.block(chosen, _targets(reader, window), window.vertices)
    scale = canvas.signed_scale([block])
    panels = {"sharing": image}
    panels |= {canvas.subscript(k): _coloured(s, scale) for k, s in zip(chosen, block, strict=True)}
    if len(legend) <= len(COLOURS):
        keys = {_slices_label(used): colour for used, colour in legend.items()}
        key_title = "Sharing: the slices k that a link uses"
    else:
        keys = {}
        key_title = f"Sharing: a colour for each of {len(legend):,} sets of slices"
    longest_key = max(map(len, keys), default=0)
    key_columns = min(max(34 // (4 + longest_key), 1), 5)
    note = textwrap.wrap(_heads_and_input(reader, chosen), CARD_LETTERS)

    # From the top: the title, the panels two in a row, the colour bar, the keys and the note.
    side, row_height = 1.3, 1.9
    bar_top = 0.42 + row_height * math.ceil(len(panels) / 2)
    height = bar_top + 0.85 + 0.19 * math.ceil(len(keys) / key_columns) + 0.16 * len(note)
    figure = canvas.page(CARD_WIDTH, height)
    figure.set_layout_engine("none")

    def below_top(inches: float) -> float:
        return 1 - inches / height

    def add_axes(left: float, top: float, wide: float, tall: float) -> Axes:
        return figure.add_axes(
            (left / CARD_WIDTH, below_top(top + tall), wide / CARD_WIDTH, tall / height)
        )

    for n, (title, picture) in enumerate(panels.items()):
        row, column = divmod(n, 2)
        ax = add_axes(0.5 + 1.83 * column, 0.55 + row_height * row, side, side)
        _draw_card_panel(ax, title, picture)
    bar = figure.colorbar(
        scale, add_axes(1.15, bar_top + 0.08, 2.25, 0.11), orientation="horizontal"
    )
    bar.set_ticks(MaxNLocator(4, symmetric=True))
    bar.ax.tick_params(labelsize=9)
    figure.text(0.04, below_top(bar_top + 0.18), "S[k, j, i]", fontsize=9)
    figure.text(0.04, below_top(bar_top + 0.62), key_title, fontsize=9)
    if keys:
        figure.legend(
            [Patch(color=tuple(colour)) for colour in keys.values()],
            keys,
            loc="upper left",
            bbox_to_anchor=(0.02, below_top(bar_top + 0.63)),
            ncols=key_columns,
            frameon=False,
            fontsize=9,
            handlelength=1,
            handletextpad=0.4,
            columnspacing=1,
            labelspacing=0.3,
        )
    figure.text(0.04, 0.08 / height, "\n".join(note), fontsize=9, color="0.25", va="bottom")
    short_name = name if len(name) <= 26 else name[:25] + "…"
    title = f"{short_name}, K = {reader.slices:,}"
    figure.text(0.04, below_top(0.22), title, fontsize=11, fontweight="bold", parse_math=False)
    return figure


def _draw_card_panel(ax: Axes, title: str, image: np.ndarray) -> None:
    _draw(ax, image)
    ax.set_title(title, fontsize=10, pad=3, y=1)
    targets, sources = image.shape[:2]
    for axis, size, label in ((ax.yaxis, targets, "target j"), (ax.xaxis, sources, "source i")):
        axis.set_ticks(range(0, size, max(1, (size - 1) // 3)))
        axis.set_label_text(label, fontsize=9)
        axis.labelpad = 1
    ax.tick_params(length=2, pad=1, labelsize=9)


def _first_middle_last(reader: Reader, window: Window) -> list[int]:
    in_view = reader.in_view(_targets(reader, window), window.vertices)
    return sorted({in_view[0], in_view[len(in_view) // 2], in_view[-1]})


def _targets(reader: Reader, window: Window) -> np.ndarray:
    return reader.fed_by(window.vertices, MAX_VERTICES)


def _sharing_image(
    reader: Reader, window: Window
) -> tuple[np.ndarray, dict[tuple[int, ...], np.ndarray], int]:
    """Return the image [J, I, 3], the colour of each set of slices, and how many were read."""
    targets = _targets(reader, window)
    slices_read = reader.slices if reader.is_sparse else min(reader.slices, MAX_PROBED)
    rows, sources = reader.rows(range(slices_read), targets)[:, window.vertices].nonzero()
    slices_at: dict[tuple[int, int], tuple[int, ...]] = {}
    for row, i in zip(rows.tolist(), sources.tolist(), strict=True):
        k, j = divmod(row, len(targets))
        slices_at[j, i] = (*slices_at.get((j, i), ()), k)
    sets = sorted(set(slices_at.values()))
    legend = dict(zip(sets, _palette(len(sets)), strict=True))
    image = np.ones((len(targets), len(window.vertices), 3))
    for entry, used in slices_at.items():
        image[entry] = legend[used]
    return image, legend, slices_read


def _palette(count: int) -> np.ndarray:
    if count <= len(COLOURS):
        return to_rgba_array(COLOURS)[:count, :3]
    # Irrational steps never repeat a colour, and keep consecutive ones far apart.
    steps = np.arange(count)[:, None] * np.sqrt([5 / 4, 2, 3]) * [0.342, 1, 1] % 1
    hsv = [0.13, 0.55, 0.45] + steps * [0.39, 0.4, 0.5]
    hsv[hsv[:, 0] > 0.43, 0] += 0.32  # from the greens over the blues, to the purples
    return hsv_to_rgb(hsv)


def _slices_label(used: tuple[int, ...]) -> str:
    if len(used) <= 5:
        return ", ".join(map(str, used))
    return f"{used[0]}, {used[1]}, … {used[-1]} ({len(used)} in all)"


def _coloured(matrix: np.ndarray, scale: ScalarMappable) -> np.ndarray:
    return np.where(matrix[..., None] == 0, 1.0, scale.to_rgba(matrix))


def _draw(ax: Axes, image: np.ndarray) -> None:
    ax.imshow(image, interpolation="nearest")
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_color("0.6")


def _label_axes(ax: Axes, reader: Reader, window: Window) -> None:
    square = reader.targets == reader.sources
    rows = window.labels if square else [str(j) for j in _targets(reader, window)]
    ax.set_xticks(range(len(window.labels)), window.labels, fontsize=7, rotation=90)
    ax.set_yticks(range(len(rows)), rows, fontsize=7)
    ax.tick_params(length=0)
    ax.set(xlabel="source i", ylabel="target j")
