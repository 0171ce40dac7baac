"""Drawing layers to PNG files for `show`, and one at a time for the report."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from suites.inspection.subjects import Say, Subject, built, small_grid
from suites.networks.constructors import Constructor
from suites.runtime.faults import UNSUITED
from suites.store import ownership
from unified import figures
from unified.figures import canvas, matrices
from unified.figures.matrices import MAX_LAYERS
from unified.layers import REGISTRY
from unified.layers.attention import Attention

WHOLE_GRAPH = ("response", "filters")
ON_THE_GRAPH = ("receives", "attention")


def card(name: str, kind: Constructor) -> Figure | None:
    """A layer's allocation tensor on a small grid; None if it doesn't suit one."""
    subjects = built({name: kind}, *small_grid(), say=lambda note: None)
    return (
        matrices.card(subjects[0].layer, subjects[0].graph, subjects[0].name) if subjects else None
    )


def write(
    subjects: Sequence[Subject], kinds: Sequence[str], vertex: int | None, folder: Path, say: Say
) -> Iterator[Path]:
    """Save these kinds of picture, or else those that suit each subject, and yield the files."""
    reasons, count = [], 0
    for stem, draw in _planned(subjects, kinds, vertex, say):
        try:
            figure = draw()
        except UNSUITED as reason:
            if str(reason) not in reasons:  # a limit of the graph would repeat for every model
                reasons.append(str(reason))
                say(f"{stem} is left out, as is any other for this reason: {reason}")
            continue
        path, png = folder / f"{stem}.png", io.BytesIO()
        figure.savefig(png, format="png", metadata={"Software": None})
        ownership.write(folder, path, png.getvalue())
        count += 1
        yield path
    if not count and (reasons or not subjects):
        raise ValueError("there is nothing to draw")


def _planned(
    subjects: Sequence[Subject], kinds: Sequence[str], vertex: int | None, say: Say
) -> Iterator[tuple[str, Callable[[], Figure]]]:
    # Trained layers each have an input of their own, and perhaps a graph of their own.
    new = [subject for subject in subjects if not subject.trial]
    if new and (not kinds or "allocations" in kinds):
        pages = -(-len(new) // MAX_LAYERS)
        size = -(-len(new) // pages)
        for page in range(pages):
            some = new[page * size : (page + 1) * size]
            yield "allocations" + f"-{page + 1}" * (page > 0), partial(_together, some, vertex)
    elif subjects and "allocations" in kinds:
        raise ValueError("allocations compares new layers: for trained ones, draw slices")
    if "class" in kinds:
        if subjects and not new:
            raise ValueError("class compares new layers: for trained ones, draw receives")
        yield from [("class", partial(_for_a_class, new, vertex))] if new else []
    stems: set[str] = set()
    for subject in subjects:
        stem = re.sub(r"\W+", "-", subject.name.lower()).strip("-")
        while stem in stems:
            stem += "_"
        stems.add(stem)
        for kind in kinds or _usual(subject):
            if kind == "attention" and subject.layer.fixed and subject.layer.slices > 1:
                say(f"{stem}-{kind} is left out: its slices are fixed, and are not heads")
            elif kind not in ("allocations", "class"):
                yield f"{stem}-{kind}", partial(_alone, subject, kind, vertex)


def _usual(subject: Subject) -> list[str]:
    kinds = (
        ["slices", "receives", "filters"]
        if subject.trial
        else ["slices", "sharing", "receives", "response"]
    )
    return [*kinds, "attention"] if isinstance(subject.layer, Attention) else kinds


def _together(subjects: Sequence[Subject], vertex: int | None) -> Figure:
    named = {subject.name: subject.layer for subject in subjects}
    return figures.allocations(named, subjects[0].graph, vertex=vertex)


def _for_a_class(subjects: Sequence[Subject], vertex: int | None) -> Figure:
    first, titles = subjects[0], {name: cls.__name__ for name, cls in REGISTRY.items()}
    named = {titles.get(subject.name, subject.name): subject.layer for subject in subjects}
    return figures.side_by_side(named, first.graph, vertex=vertex, positions=_positions(first))


def _positions(subject: Subject) -> np.ndarray | None:
    if not subject.shape:
        return None
    rows, columns = np.divmod(np.arange(subject.graph.num_vertices), subject.shape[-1])
    return np.stack([columns, -rows], 1)


def _alone(subject: Subject, kind: str, vertex: int | None) -> Figure:
    options: dict[str, Any] = {} if kind in WHOLE_GRAPH else {"vertex": vertex}
    if kind in ON_THE_GRAPH:
        options["positions"] = _positions(subject)
    figure: Figure = getattr(figures, kind)(subject.layer, subject.graph, subject.x, **options)
    if subject.trial:
        title = f"{figure.get_suptitle()}\n{subject.name}, trial {subject.trial}"
        figure.suptitle(title, fontsize=12, parse_math=False)
        if not subject.layer.fixed:
            source = f"Its input is what the trained network gives it on {subject.origin}."
            canvas.caption(figure, figure.get_supxlabel(), source)
    return figure
