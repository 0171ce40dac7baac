"""A vertex's features with their aggregates over its neighbours, as in GraphLand."""

from __future__ import annotations

import functools
import importlib.util
from typing import Any

import numpy as np
import scipy.sparse as sp

from suites.data.dataset import Dataset, undirected
from suites.runtime.faults import Unsuited

# More features than this are mostly words, whose least and greatest value nearby say little.
MOST_WITH_EXTREMES = 256


def with_neighbours(data: Dataset, rows: np.ndarray) -> Any:
    return _of_every_vertex(data)[rows]


@functools.lru_cache(maxsize=1)
def _of_every_vertex(data: Dataset) -> Any:
    """Return the own columns, and their mean, maximum and minimum over the neighbours.

    Features that were made from the degrees give way to the graph's own statistics.
    """
    x: Any = data.features
    edges = undirected(data)
    if data.structural:
        x = x[:, x.shape[1] - sum(width for _, width in data.encoded) :]
    # In float32, a mean would depend on the order of the vertices, and so would a tree's branch.
    mean = sp.csr_array(sp.diags_array(1 / edges.sum(1).clip(1).astype(np.float64)) @ edges)
    narrow, wide = _place_in_graph(data, edges), []
    if x.shape[1] <= MOST_WITH_EXTREMES:
        narrow = np.hstack([narrow, x.toarray() if sp.issparse(x) else x], dtype=np.float32)
    else:
        wide = [x, mean @ x]
    extremes = (_extreme(how, narrow, edges) for how in (np.maximum, np.minimum))
    blocks = [narrow, mean @ narrow, *extremes, *wide]
    if any(map(sp.issparse, blocks)):
        return sp.hstack(list(map(sp.csr_array, blocks)), "csr", np.float32)
    return np.hstack(blocks, dtype=np.float32)


def _place_in_graph(data: Dataset, edges: sp.csr_array) -> np.ndarray:
    """Return each vertex's degrees, weight of arcs, clustering, PageRank and core number."""
    if not importlib.util.find_spec("igraph"):
        raise Unsuited("its features need igraph, which is not installed")
    import igraph

    count, arcs = edges.shape[0], data.graph.adjacency()
    graph = igraph.Graph(count)
    graph.add_edges(np.column_stack(sp.triu(edges).nonzero()))
    columns = [
        edges.sum(1),
        arcs.sum(0),
        arcs.sum(1),
        graph.transitivity_local_undirected(mode="zero"),
        # Its last digits vary between runs, and would split vertices that are alike.
        np.round(count * np.array(graph.pagerank()), 4),
        graph.coreness(),
    ]
    return np.column_stack(columns).astype(np.float32)


def _extreme(how: np.ufunc, x: np.ndarray, edges: sp.csr_array) -> np.ndarray:
    """Reduce each column over each vertex's neighbours. One that has none gets 0."""
    extreme, has_neighbours = np.zeros_like(x), np.diff(edges.indptr) > 0
    if edges.nnz:
        starts = edges.indptr[:-1][has_neighbours]
        for place, column in enumerate(np.ascontiguousarray(x.T)):
            extreme[has_neighbours, place] = how.reduceat(column[edges.indices], starts)
    return extreme
