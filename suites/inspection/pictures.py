"""Drawing layers to PNG files for `show`, and one at a time for the report."""

from __future__ import annotations

import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from suites.inspection.subjects import Notify, Subject, built, small_grid
from suites.networks.constructors import Constructor
from suites.runtime.faults import UNSUITED
from suites.store import ownership
from unified import figures
from unified.acceleration.traced_layer import TracedLayer
from unified.figures import canvas, matrices
from unified.figures.matrices import MAX_LAYERS
from unified.layers import REGISTRY
from unified.layers.attention import Attention

# These figures look from no one vertex.
OF_THE_WHOLE_GRAPH = ("response", "filters")
# These figures draw the vertices, and so take their positions.
ON_THE_GRAPH = ("receives", "attention")
# These figures set several layers side by side.
COMPARISONS = ("allocations", "class")

# The stem of a file's name, and a function that draws its figure.
Drawing = tuple[str, Callable[[], Figure]]


def card(name: str, constructor: Constructor) -> Figure | None:
    """Draw a layer's allocation tensor on a small grid. Return None if it doesn't suit one."""
    subjects = built({name: constructor}, *small_grid(), notify=lambda note: None)
    if not subjects:
        return None
    (subject,) = subjects
    return matrices.card(subject.layer, subject.graph, subject.name)


def write(
    subjects: Sequence[Subject],
    figure_names: Sequence[str],
    vertex: int | None,
    folder: Path,
    notify: Notify,
) -> Iterator[Path]:
    """Save the named figures, or else those that suit each subject, and yield the files."""
    drawings = itertools.chain(
        _comparisons(subjects, figure_names, vertex),
        _single_layers(subjects, figure_names, vertex, notify),
    )
    refusals: set[str] = set()
    has_drawn = False
    for stem, draw in drawings:
        try:
            figure = draw()
        except UNSUITED as reason:
            if str(reason) not in refusals:  # a limit of the graph would repeat for every model
                refusals.add(str(reason))
                notify(f"{stem} is left out, as is any other for this reason: {reason}")
            continue
        path, png = folder / f"{stem}.png", io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
        ownership.write(folder, path, png.getvalue())
        has_drawn = True
        yield path
    if not has_drawn and (refusals or not subjects):
        raise ValueError("there is nothing to draw")


def _comparisons(
    subjects: Sequence[Subject], figure_names: Sequence[str], vertex: int | None
) -> Iterator[Drawing]:
    """Yield the figures that set untrained layers side by side.

    Trained layers each have an input of their own, and perhaps a graph of their own.
    """
    untrained = [subject for subject in subjects if not subject.trial]
    if not untrained:
        if subjects and "allocations" in figure_names:
            raise ValueError("allocations compares new layers: for trained ones, draw slices")
        if subjects and "class" in figure_names:
            raise ValueError("class compares new layers: for trained ones, draw receives")
        return
    if not figure_names or "allocations" in figure_names:
        pages = math.ceil(len(untrained) / MAX_LAYERS)
        per_page = math.ceil(len(untrained) / pages)
        for page in range(pages):
            stem = f"allocations-{page + 1}" if page else "allocations"
            on_page = untrained[page * per_page : (page + 1) * per_page]
            yield stem, partial(_draw_allocations, on_page, vertex)
    if "class" in figure_names:
        yield "class", partial(_draw_for_teaching, untrained, vertex)


def _single_layers(
    subjects: Sequence[Subject], figure_names: Sequence[str], vertex: int | None, notify: Notify
) -> Iterator[Drawing]:
    """Yield the figures that show one layer each."""
    stems: set[str] = set()
    for subject in subjects:
        stem = re.sub(r"\W+", "-", subject.name.lower()).strip("-")
        while stem in stems:
            stem += "_"
        stems.add(stem)
        for name in figure_names or _default_figures(subject):
            if name == "attention" and subject.layer.fixed and subject.layer.slices > 1:
                notify(f"{stem}-{name} is left out: its slices are fixed, and are not heads")
            elif name == "filters" and isinstance(subject.layer, TracedLayer):
                notify(f"{stem}-{name} is left out: a module's S is read without its Θ")
            elif name not in COMPARISONS:
                yield f"{stem}-{name}", partial(_draw_layer, subject, name, vertex)


def _default_figures(subject: Subject) -> list[str]:
    if isinstance(subject.layer, TracedLayer):
        return ["slices", "sharing", "receives"]
    if subject.trial:
        names = ["slices", "receives", "filters"]
    else:
        names = ["slices", "sharing", "receives", "response"]
    return [*names, "attention"] if isinstance(subject.layer, Attention) else names


def _draw_allocations(subjects: Sequence[Subject], vertex: int | None) -> Figure:
    layers = {subject.name: subject.layer for subject in subjects}
    return figures.allocations(layers, subjects[0].graph, vertex=vertex)


def _draw_for_teaching(subjects: Sequence[Subject], vertex: int | None) -> Figure:
    titles = {name: cls.__name__ for name, cls in REGISTRY.items()}
    layers = {titles.get(subject.name, subject.name): subject.layer for subject in subjects}
    first = subjects[0]
    return figures.side_by_side(layers, first.graph, vertex=vertex, positions=_positions(first))


def _positions(subject: Subject) -> np.ndarray | None:
    """Return the place of each pixel in its image, or None if the vertices are no pixels."""
    if not subject.shape:
        return None
    rows, columns = np.divmod(np.arange(subject.graph.num_vertices), subject.shape[-1])
    return np.stack([columns, -rows], 1)


def _draw_layer(subject: Subject, figure_name: str, vertex: int | None) -> Figure:
    options: dict[str, Any] = {} if figure_name in OF_THE_WHOLE_GRAPH else {"vertex": vertex}
    if figure_name in ON_THE_GRAPH:
        options["positions"] = _positions(subject)
    draw = getattr(figures, figure_name)
    figure: Figure = draw(subject.layer, subject.graph, subject.x, **options)
    if subject.trial:
        title = f"{figure.get_suptitle()}\n{subject.name}, trial {subject.trial}"
        figure.suptitle(title, fontsize=12, parse_math=False)
        if not subject.layer.fixed:
            source = f"Its input is what the trained network gives it on {subject.origin}."
            canvas.caption(figure, figure.get_supxlabel(), source)
    return figure
