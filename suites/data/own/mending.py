"""Vertices that are only an accident of how pandas saved a table of edges."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from suites.data.own.edges import Edges
from suites.data.own.table import Text, whole
from suites.data.own.wording import quoted


def mended(edges: Edges, known: Collection[str] | None, notes: list[str]) -> Edges:
    """`known` are the ids that another table lists, if one does."""
    if edges.ids is None or edges.where is None:
        return edges
    if edges.numbered and edges.ends.shape[1] > 1:
        edges = _below_header(edges, known, notes)
    return _as_integers(edges, notes) if known is None else edges


def _renamed(edges: Edges, ids: np.ndarray, start: int) -> Edges:
    """From the edge `start` on. Vertices that are then in no edge are gone."""
    where, ends = edges.where, edges.ends[:, start:]
    assert where is not None
    used, codes = np.unique(ends, return_inverse=True)
    source, target = (Text(end, ids[used]) for end in codes.reshape(2, -1))
    made = Edges.between(edges.name, source, target, ())
    weight, values = (None if v is None else v[start:] for v in (edges.weight, edges.values))
    return replace(made, weight=weight, values=values, where=lambda edge: where(edge + start))


def _below_header(edges: Edges, known: Collection[str] | None, notes: list[str]) -> Edges:
    """The first row is a header if the vertices are not numbered from 0 and 1."""
    assert edges.ids is not None
    assert edges.where is not None
    if known is None:
        low = [place for place, name in enumerate(edges.ids) if whole(name) in ("0", "1", "2")]
        header = not np.isin(edges.ends[:, 1:], low).any()
    else:
        header = not {"0", "1"} <= set(map(whole, known))
    if not header:
        notes.append(f"{edges.where(0)} is an edge: if it is pandas' header, pass --header edges")
        return edges
    notes.append(f"{edges.where(0)} is pandas' default header, not an edge")
    return _renamed(edges, edges.ids, 1)


def _as_integers(edges: Edges, notes: list[str]) -> Edges:
    """A column of whole numbers is saved as floats once it has had a gap."""
    assert edges.ids is not None
    if not re.search("[.,+]", "".join(edges.ids)):
        return edges
    plain = np.array(list(map(whole, edges.ids)), object)
    if len(set(plain)) == len(plain):
        return edges
    example = quoted(edges.ids[(plain != edges.ids).argmax()])
    if not all(name.removeprefix("-").isdecimal() for name in plain):
        notes.append(f"warning: ids are text, so {example} and that whole number are two vertices")
        return edges
    notes.append(f"read ids such as {example} as whole numbers")
    return _renamed(edges, plain, 0)
