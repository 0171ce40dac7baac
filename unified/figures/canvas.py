"""The page, the captions and the colour scale that the pictures share."""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.text import Text

COLUMNS = 4
CAPTION_LETTERS_PER_INCH = 14
# The colours of a signed scale. The number is odd, so that one of them lies at 0.
SHADES = 1025


class Picture(Figure):
    """A figure that a notebook displays even if pyplot has never been imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def page(width: float, height: float) -> Figure:
    figure = Picture(figsize=(width, height), dpi=100, layout="constrained", facecolor="white")
    FigureCanvasAgg(figure)
    return figure


def panels(count: int, side: float) -> tuple[Figure, list[Axes]]:
    """Return a page of `count` square panels in even rows, with room for a colour bar."""
    rows = math.ceil(count / COLUMNS)
    columns = math.ceil(count / rows)
    figure = page(columns * side + 1.3, rows * side + 1.1)
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(count)]


def caption(figure: Figure, *notes: str) -> None:
    """Write the notes under the figure, in place of any caption that it has."""
    text = " ".join(note for note in notes if note)
    if text:
        lines = textwrap.fill(text, int(figure.get_figwidth() * CAPTION_LETTERS_PER_INCH))
        figure.supxlabel(lines, fontsize=9, color="0.25", parse_math=False)


def finish(figure: Figure, title: str, *notes: str) -> Figure:
    """Give the figure its title and its caption, and return it."""
    width = int(figure.get_figwidth() * CAPTION_LETTERS_PER_INCH)
    figure.suptitle(textwrap.fill(title, width * 2 // 3), fontsize=13)
    caption(figure, *notes)
    # Names come from users' files, and `$` in one is not mathematics.
    for text in figure.findobj(Text):
        text.set_parse_math(False)
        text.set_usetex(False)
    return figure


def subscript(k: int, letter: str = "S") -> str:
    return letter + str(k).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def signed_scale(values: Sequence[np.ndarray]) -> ScalarMappable:
    """Colour entries from blue to red, through white at 0, so that small ones show.

    The colour follows the square root of an entry. That curve is in the colour map and not in the
    norm, so the axis of a key is linear, and a value can be read off anywhere along it.
    """
    limit = max(float(np.abs(part).max(initial=0)) for part in values) or 1.0
    shares = np.linspace(-1, 1, SHADES)
    roots = np.sign(shares) * np.sqrt(np.abs(shares))
    colours = ListedColormap(colormaps["RdBu_r"]((roots + 1) / 2))
    return ScalarMappable(Normalize(-limit, limit), colours)


def colour_bar(figure: Figure, scale: ScalarMappable, axes: Sequence[Axes], label: str) -> None:
    bar = figure.colorbar(scale, ax=list(axes), shrink=0.7, aspect=25, pad=0.02, label=label)
    bar.ax.tick_params(labelsize=9)
