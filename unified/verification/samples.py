"""Choosing the vertices of a sample of a graph, and their rows of a signal."""

from __future__ import annotations

import numpy as np
import torch
from scipy.sparse.csgraph import breadth_first_order
from torch import Tensor

from unified.forms.base import Signal, sparse_tensor
from unified.graph import Graph
from unified.graph.sparse import Sparse


def arcs_at(graph: Graph) -> np.ndarray:
    """Count the arcs that go into each vertex and out of it."""
    arcs = graph._shape._merged
    return np.diff(arcs.indptr) + np.bincount(arcs.indices, minlength=graph.num_vertices)


def vertices_by_priority(graph: Graph) -> np.ndarray:
    """Order the vertices so that the first few, however many, make a sample that keeps its edges.

    Breadth-first searches take turns. They start from a seeded arc and from the places where layers
    go wrong: the largest hub, a loop and an isolated vertex, if the graph has them.
    """
    return graph._shape.cached(_vertices_by_priority)


def _vertices_by_priority(graph: Graph) -> np.ndarray:
    if not graph.num_arcs:
        return np.arange(graph.num_vertices)
    arcs, degree = graph._merged, arcs_at(graph)
    seeded = np.searchsorted(arcs.indptr, np.random.default_rng(0).integers(arcs.nnz), "right") - 1
    loop, isolated = np.flatnonzero(arcs.diagonal())[:1], np.flatnonzero(degree == 0)[:1]
    turn = np.full(graph.num_vertices, graph.num_vertices)
    for start in (seeded, degree.argmax(), *loop, *isolated):
        visited = breadth_first_order(arcs, start, directed=False, return_predecessors=False)
        turn[visited] = np.minimum(turn[visited], np.arange(len(visited)))
    return np.argsort(turn, kind="stable")


def select_rows(x: Signal, chosen: np.ndarray) -> Signal:
    """Return the rows of these vertices. A sparse x stays sparse."""
    if isinstance(x, Tensor):
        return x[..., chosen, :]
    starts = x.rows.starts.cpu().numpy()
    entries = np.concatenate([np.arange(starts[row], starts[row + 1]) for row in chosen])
    row = torch.from_numpy(np.repeat(np.arange(len(chosen)), np.diff(starts)[chosen]))
    where = torch.stack([row.to(x.device), x.rows.index[entries].long()])
    return Sparse.from_tensor(sparse_tensor(where, x.values[entries, 0], (len(chosen), x.shape[1])))
