"""What the pictures share: the page, its captions and the scale of colours."""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import FuncNorm
from matplotlib.figure import Figure
from matplotlib.text import Text

COLUMNS = 4
CAPTION_LETTERS_PER_INCH = 14


class Picture(Figure):
    """A figure that a notebook displays even if pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()


def page(width: float, height: float) -> Figure:
    figure = Picture(figsize=(width, height), dpi=100, layout="constrained", facecolor="white")
    FigureCanvasAgg(figure)
    return figure


def panels(count: int, side: float) -> tuple[Figure, list[Axes]]:
    """A page of `count` square panels in even rows, with room for a colour bar."""
    rows = math.ceil(count / COLUMNS)
    columns = math.ceil(count / rows)
    figure = page(columns * side + 1.3, rows * side + 1.1)
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(count)]


def finish(figure: Figure, title: str, *notes: str) -> Figure:
    width = int(figure.get_figwidth() * CAPTION_LETTERS_PER_INCH)
    figure.suptitle(textwrap.fill(title, width * 2 // 3), fontsize=13)
    if caption := " ".join(note for note in notes if note):
        figure.supxlabel(textwrap.fill(caption, width), fontsize=9, color="0.25")
    # Names come from users' files, and `$` in one is not mathematics.
    for text in figure.findobj(Text):
        text.set_parse_math(False)
        text.set_usetex(False)
    return figure


def subscript(k: int, letter: str = "S") -> str:
    return letter + str(k).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def some_slices(shown: int, total: int) -> str:
    return "" if shown == total else f"{shown} of {total:,} slices are drawn."


def signed_scale(values: Sequence[np.ndarray]) -> ScalarMappable:
    """Blue to red through white at 0, by the square root, so that small entries show."""
    top = max(float(np.abs(part).max(initial=0)) for part in values) or 1.0
    root = (lambda v: np.sign(v) * np.sqrt(np.abs(v)), lambda v: v * np.abs(v))
    return ScalarMappable(FuncNorm(root, -top, top), "RdBu_r")


def colour_bar(figure: Figure, scale: ScalarMappable, axes: Sequence[Axes], label: str) -> None:
    ticks = scale.get_clim()[1] * np.array([-1, -0.25, 0, 0.25, 1])
    bar = figure.colorbar(scale, ax=list(axes), shrink=0.7, aspect=25, pad=0.02, label=label)
    bar.set_ticks(list(ticks), labels=[f"{tick:.2g}" for tick in ticks], fontsize=9)
