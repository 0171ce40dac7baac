"""Many graphs as one data set: their disjoint union, whatever they were read from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from suites.data import copies, structure
from suites.data.dataset import Dataset
from suites.data.own import limits
from suites.data.own.wording import counted
from unified import Graph

# A column of whole numbers that goes past this is taken for numbers, not for categories.
MOST_CATEGORIES = 1000


def categories(values: np.ndarray | None) -> tuple[int, ...]:
    """`Dataset.categories`, for an array whose type says that its columns are codes.

    >>> categories(np.array([[5, 0, -3], [7, 1, 2]])), categories(np.array([[5.0], [7.0]]))
    ((8, 0, 0), ())
    """
    if values is None or values.dtype.kind not in "iu" or not values.size:
        return ()
    ranges = zip(values.min(0).tolist(), values.max(0).tolist(), strict=True)
    sizes = tuple(top + 1 if low >= 0 and 1 < top < MOST_CATEGORIES else 0 for low, top in ranges)
    return sizes if any(sizes) else ()


def arcs(
    ends: np.ndarray, vertices: int, values: np.ndarray | None, directed: bool, notes: list[str]
) -> tuple[Graph, np.ndarray | None]:
    """The graph of these edges [2, E], and their `values` [E, F] in the order of its arcs.

    Unless it is `directed`, an edge that is listed one way gets its reverse, with its own values.
    An arc that is listed again keeps its first.
    """
    keys = ends[0].astype(np.int64) * vertices + ends[1]
    if repeats := len(keys) - len(np.unique(keys)):
        notes.append(f"merged {counted(repeats, 'repeat')} of arcs")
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
    notes: list[str],
    smiles: Sequence[str] = (),
    **fields: Any,
) -> Dataset:
    """`parts` must rise, and no arc may leave its part. `fields` are the rest of a `Dataset`.

    Molecules come with their canonical `smiles`, by which copies in other atom orders are found.
    """
    count = len(fields["labels"])
    limits.check(name, count, "graphs")
    if empty := count - len(np.unique(parts)):
        notes.append(f"{counted(empty, 'graph')} without a vertex: each pools to 0")
    if structural := x is None or not x.shape[1]:
        x = structure.degrees(graph)[:, None]
        notes.append("there are no features: each vertex gets its degree, as one number")
    with np.errstate(over="ignore"):
        x, edge_attr = (None if v is None else np.asarray(v, np.float32) for v in (x, edge_attr))
    owners = {"vertex": (x, lambda row: row), "edge": (edge_attr, lambda a: graph.edge_index[0, a])}
    for what, (values, vertex) in owners.items():
        if values is not None and len(bad := np.flatnonzero(~np.isfinite(values).all(1))):
            where = f"graph {parts[vertex(bad[0])]} (counted from 0)"
            raise ValueError(f"{name}: {where} has a {what} feature that is not a finite float32")
    assert x is not None
    data = Dataset(
        name,
        "graph",
        graph,
        x,
        notes=tuple(notes),
        edge_attr=edge_attr,
        parts=parts.astype(np.int64),
        structural=structural,
        **fields,
    )
    return copies.marked(data, smiles)
