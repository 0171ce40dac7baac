"""Make one data set of many graphs, as their disjoint union, whatever they were read from."""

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


def integers(**arrays: np.ndarray | None) -> tuple[str, ...]:
    """Return `Dataset.integers`, from the arrays as they were read."""
    return tuple(name for name, a in arrays.items() if a is not None and a.dtype.kind in "iu")


def first_vertices(sizes: np.ndarray) -> np.ndarray:
    """Return the number in the union of each graph's first vertex, given the graphs' sizes."""
    return sizes.cumsum() - sizes


def undirected(ends: np.ndarray, vertices: int) -> Graph:
    """Return the unweighted graph that has each of these edges [2, E] once in each direction."""
    graph, _ = arcs(ends, vertices, None, directed=False, notes=[])
    return graph


def arcs(
    ends: np.ndarray, vertices: int, values: np.ndarray | None, directed: bool, notes: list[Note]
) -> tuple[Graph, np.ndarray | None]:
    """Return the graph of these edges [2, E], and their `values` [E, F] in the order of its arcs.

    Unless the graph is `directed`, an edge that is listed one way gets its reverse, with the same
    values. An arc that is listed again keeps its first values, and a note is added to `notes`.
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
    """Return the data set of the graphs in a union. `fields` are the rest of a `Dataset`.

    `parts` must rise, and no arc may leave its part. Molecules come with their `smiles`, by which,
    if they are canonical, copies in other atom orders are found.
    What was done is added to `notes`.
    """
    count = len(fields["labels"])
    limits.check(name, count, "graphs")
    if empty := count - len(np.unique(parts)):
        notes.append(
            Note("empty_graphs", f"{counted(empty, 'graph')} without a vertex: each pools to 0")
        )
    structural = x is None or not x.shape[1]
    if structural:
        x = structure.degrees(graph)[:, None]
        notes.append(
            Note("no_features", "there are no features: each vertex gets its degree, as one number")
        )
    data = Dataset(
        name,
        "graph",
        graph,
        np.asarray(x, np.float32),
        edge_attr=None if edge_attr is None else np.asarray(edge_attr, np.float32),
        parts=parts.astype(np.int64),
        structural=structural,
        smiles=np.array(smiles, object) if len(smiles) else None,
        **fields,
    )
    return copies.marked(data, smiles)


def require_finite(
    name: str, graph: Graph, parts: np.ndarray, x: np.ndarray | None, edge_attr: np.ndarray | None
) -> None:
    """Refuse a feature that is not a finite float32, and name the graph that has it."""
    for what, values in (("a vertex", x), ("an edge", edge_attr)):
        if values is None:
            continue
        finite = (np.abs(values) <= np.finfo(np.float32).max).all(1)
        if not finite.all():
            row = finite.argmin()
            number = parts[row if values is x else graph.edge_index[0, row]]
            where = f"graph {number} (counted from 0)"
            raise ValueError(f"{name}: {where} has {what} feature that is not a finite float32")
