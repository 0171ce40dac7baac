"""Many graphs as one data set: their disjoint union, whatever they were read from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from suites.core.messages import counted
from suites.core.notes import Note
from suites.data import copies, limits, structure
from suites.data.dataset import Dataset
from unified import Graph

# Whole numbers that stay under this are codes, as OGB's are, even if some never occur.
SMALL_CODES = 128


def categories(values: np.ndarray | None, small: int = SMALL_CODES) -> tuple[int, ...]:
    """Return `Dataset.categories`. Columns of integers are codes if they are small or have no gap.

    >>> categories(np.array([[5, 0, -3, 900], [7, 1, 2, 3]])), categories(np.array([[5.0], [7.0]]))
    ((8, 0, 0, 0), ())
    """
    if values is None or values.dtype.kind not in "iu" or not values.size:
        return ()
    sizes = []
    for column in values.T:
        size = int(column.max()) + 1
        are_codes = size <= small or size == len(np.unique(column))
        sizes.append(size if are_codes and column.min() >= 0 and size > 2 else 0)
    return tuple(sizes) if any(sizes) else ()


def arcs(
    ends: np.ndarray, vertices: int, values: np.ndarray | None, directed: bool, notes: list[Note]
) -> tuple[Graph, np.ndarray | None]:
    """The graph of these edges [2, E], and their `values` [E, F] in the order of its arcs.

    Unless it is `directed`, an edge that is listed one way gets its reverse, with its own values.
    An arc that is listed again keeps its first.
    """
    keys = ends[0].astype(np.int64) * vertices + ends[1]
    if repeats := len(keys) - len(np.unique(keys)):
        notes.append(Note("repeated_edges", f"merged {counted(repeats, 'repeat')} of arcs"))
    if not directed:
        keys = np.concatenate([keys, ends[1].astype(np.int64) * vertices + ends[0]])
    keys, first = np.unique(keys, return_index=True)
    graph = Graph(np.stack(np.divmod(keys, vertices)), vertices)
    return graph, None if values is None else values[first % max(1, ends.shape[1])]


def dataset(
    name: str,
    graph: Graph,
    parts: np.ndarray,
    x: np.ndarray | None,
    edge_attr: np.ndarray | None,
    notes: list[Note],
    smiles: Sequence[str] = (),
    **fields: Any,
) -> Dataset:
    """`parts` must rise, and no arc may leave its part. `fields` are the rest of a `Dataset`.

    Molecules come with their canonical `smiles`, by which copies in other atom orders are found.
    """
    count = len(fields["labels"])
    limits.check(name, count, "graphs")
    if empty := count - len(np.unique(parts)):
        notes.append(
            Note("empty_graphs", f"{counted(empty, 'graph')} without a vertex: each pools to 0")
        )
    if structural := x is None or not x.shape[1]:
        x = structure.degrees(graph)[:, None]
        notes.append(
            Note("no_features", "there are no features: each vertex gets its degree, as one number")
        )
    x, edge_attr = (None if v is None else np.asarray(v, np.float32) for v in (x, edge_attr))
    assert x is not None
    data = Dataset(
        name,
        "graph",
        graph,
        x,
        edge_attr=edge_attr,
        parts=parts.astype(np.int64),
        structural=structural,
        **fields,
    )
    return copies.marked(data, smiles)


def require_finite(
    name: str, graph: Graph, parts: np.ndarray, x: np.ndarray | None, edge_attr: np.ndarray | None
) -> None:
    for what, values in (("a vertex", x), ("an edge", edge_attr)):
        if values is None:
            continue
        if not (finite := (np.abs(values) <= np.finfo(np.float32).max).all(1)).all():
            row = finite.argmin()
            number = parts[row if values is x else graph.edge_index[0, row]]
            where = f"graph {number} (counted from 0)"
            raise ValueError(f"{name}: {where} has {what} feature that is not a finite float32")
