"""What `verify` runs on: a layer with its input, the memory that it takes, and a part of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import breadth_first_order
from torch import Tensor

from unified.forms.base import Signal, sparse_tensor
from unified.graph import Graph
from unified.graph.sparse import Sparse
from unified.layer import Layer

LARGEST_PART = 512  # vertices
# A layer with more slices than this holds a signal for each on no route but the dense one.
MOST_TERMS = 32


class Problem(NamedTuple):
    """The three sizes count numbers, and are estimates from measured peaks."""

    layer: Layer
    x: Signal
    graph: Graph | None

    @property
    def arcs(self) -> int:
        """With a loop on each vertex, over all signals."""
        graph, batch = self.graph, math.prod(self.x.shape[:-2])
        return batch * (graph.num_arcs + graph.num_vertices) if graph else 0

    @property
    def dense_size(self) -> int:
        return self.layer._dense_bytes(self.x, self.layer.slices) // self.x.dtype.itemsize

    @property
    def own_size(self) -> int:
        """What any comparison holds: parameters, signals, operators and their gradients."""
        layer, rows = self.layer, math.prod(self.x.shape[:-1])
        stored = len(self.x.values) if isinstance(self.x, Sparse) else rows * layer.in_channels
        held = 0 if layer._has_form else self.dense_size
        return 8 * (self.parameters + stored + rows * layer.out_channels + self.arcs) + 4 * held

    @property
    def outside_size(self) -> int:
        """What the reference, or a second order, holds besides. It needs x dense."""
        layer, rows = self.layer, math.prod(self.x.shape[:-1])
        terms = layer.slices if self.graph and layer.slices <= MOST_TERMS else 1
        width = max(layer.in_channels, layer.out_channels * (1 if layer.fixed else terms))
        return 4 * self.arcs * max(width, layer._reference_per_arc) + width * (3 * terms + 4) * rows

    @property
    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.layer.parameters())

    def part(self, fits: Callable[[Problem], bool]) -> Problem:
        """Halve the problem until it fits, keeping whole neighbourhoods so that edges remain."""
        layer, x, graph = self
        if isinstance(x, Tensor) and x.dim() > 2:
            x = x.flatten(0, -3)[:2]
        graph = graph if graph and graph.num_vertices == x.shape[-2] else None
        order = _outwards(graph) if graph and graph.num_arcs else np.arange(x.shape[-2])
        size = min(len(order), LARGEST_PART)
        while True:
            # With every vertex, the numbers stay: a user's layer may be made for this graph.
            chosen = order if size < len(order) else np.arange(size)
            around = graph.subgraph(order[:size]) if graph and size < len(order) else graph
            smaller, vertices = layer._smaller(around, size)
            part = Problem(smaller.to(x.device), _rows(x, chosen[:vertices]), around)
            if fits(part) or size == 1:
                smaller.order, smaller.backend = layer.order, layer.backend
                return part
            size //= 2


def arcs_at(graph: Graph) -> np.ndarray:
    """For each vertex, how many arcs go into it and out of it."""
    arcs = graph._shape._merged
    return np.diff(arcs.indptr) + np.bincount(arcs.indices, minlength=graph.num_vertices)


def _outwards(graph: Graph) -> np.ndarray:
    """Every vertex, by turns outwards from a seeded arc and from the places where layers go wrong.

    Those are the largest hub, a loop and an isolated vertex, if the graph has them.
    """
    arcs, degree = graph._shape._merged, arcs_at(graph)
    seeded = np.searchsorted(arcs.indptr, np.random.default_rng(0).integers(arcs.nnz), "right") - 1
    loop, isolated = np.flatnonzero(arcs.diagonal())[:1], np.flatnonzero(degree == 0)[:1]
    turn = np.full(graph.num_vertices, graph.num_vertices)
    for start in (seeded, degree.argmax(), *loop, *isolated):
        near = breadth_first_order(arcs, start, directed=False, return_predecessors=False)
        turn[near] = np.minimum(turn[near], np.arange(len(near)))
    return np.argsort(turn, kind="stable")


def _rows(x: Signal, chosen: np.ndarray) -> Signal:
    if isinstance(x, Tensor):
        return x[..., chosen, :]
    starts = x.rows.starts.cpu().numpy()
    entries = np.concatenate([np.arange(starts[row], starts[row + 1]) for row in chosen])
    row = torch.from_numpy(np.repeat(np.arange(len(chosen)), np.diff(starts)[chosen]))
    where = torch.stack([row.to(x.device), x.rows.index[entries].long()])
    return Sparse.from_tensor(sparse_tensor(where, x.values[entries, 0], (len(chosen), x.shape[1])))
