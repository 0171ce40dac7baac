"""Coarsening a graph into a binary tree, so that pooling on it is a 1-D pool."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from unified.graph import matching
from unified.graph.base import Graph
from unified.graph.spectra import require_undirected
from unified.layer import check_sizes

MAX_PADDED_VERTICES = 1 << 27


@dataclass(frozen=True, eq=False)
class Levels:
    """Graphs from the finest to the coarsest. Vertex v of one has children 2v and 2v + 1.

    Isolated padding vertices stand in for missing children; `real[level]` marks the others.
    `order[v]` is the original vertex at position v of the finest level, and −1 on padding.
    """

    graphs: tuple[Graph, ...]
    real: tuple[Tensor, ...]
    order: Tensor

    def arrange(self, x: Tensor) -> Tensor:
        """x [..., original vertices, channels] in the finest level's order, zeros on padding."""
        _check_signal(x, int(self.real[0].sum()), "the original graph")
        order = self.order.to(x.device)
        return x.index_select(-2, order.clamp(min=0)).masked_fill((order < 0)[:, None], 0)

    def pool(self, x: Tensor, level: int = 0, size: int = 2) -> Tensor:
        """The max over each `size` consecutive vertices' real ones, and 0 where none is real."""
        above = self._above(level, size)
        _check_signal(x, len(self.real[level]), f"level {level}")
        hidden = x.masked_fill(~self.real[level].to(x.device)[:, None], -torch.inf)
        pooled = hidden.unflatten(-2, (-1, size)).max(-2).values
        return pooled.masked_fill(~self.real[above].to(x.device)[:, None], 0)

    def unpadded(self, level: int) -> Graph:
        """The level without its padding: the same function of the real vertices, for less work."""
        return self.graphs[level].subgraph(self.real[level].nonzero()[:, 0])

    def children(self, level: int, size: int) -> Tensor:
        """[parents, size]: what `pool` compares, in `unpadded` numbering, with repeats to fill."""
        parents = self.real[self._above(level, size)]
        # A real vertex's first child is real, so padding repeats the sibling before it.
        return (self.real[level].cumsum(0) - 1).view(-1, size)[parents]

    def _above(self, level: int, size: int) -> int:
        check_sizes(0, level=level)
        check_sizes(size=size)
        steps, top = int(math.log2(size)), len(self.graphs) - 1
        if size != 2**steps or level + steps > top:
            raise ValueError(
                f"can't pool {size} from level {level}: the size must be a power of two "
                f"that leads no higher than level {top}"
            )
        return level + steps


def _check_signal(x: Tensor, vertices: int, owner: str) -> None:
    if x.dim() < 2 or x.shape[-2] != vertices:
        raise ValueError(
            f"{owner} needs x of shape [..., {vertices}, channels], got {list(x.shape)}"
        )


def coarsen(graph: Graph, levels: int = 1, *, seed: int = 0, method: str = "graclus") -> Levels:
    """Pair vertices `levels` times, by "graclus" or "metis". The result has levels + 1 graphs.

    Merged edges sum their weights, and the coarser graphs have no loops.

    METIS, which needs the extra `metis`, cuts the graph into parts of about 2^levels vertices, and
    Graclus pairs within each. Only neighbours are paired, so hubs and isolated vertices cause much
    padding. Over 2²⁷ padded vertices are refused.
    """
    check_sizes(0, levels=levels, seed=seed)
    require_undirected(graph, "coarsening")
    if method not in matching.METHODS:
        raise ValueError(f"method must be one of {', '.join(matching.METHODS)}, got {method!r}")
    _check_padding(1, levels)
    matrices, parents = [graph.adjacency()], []
    for parent, coarser in matching.METHODS[method](matrices[0], levels, seed):
        parents.append(parent)
        matrices.append(coarser)
    roots = matrices[-1].shape[0]
    _check_padding(roots, levels)

    positions = [np.arange(roots)]
    for parent in reversed(parents):
        second = np.ones(len(parent), dtype=np.int64)
        second[np.unique(parent, return_index=True)[1]] = 0
        positions.insert(0, 2 * positions[0][parent] + second)

    graphs, real = [], []
    for level, (matrix, position) in enumerate(zip(matrices, positions, strict=True)):
        size, entries = roots << (levels - level), sp.coo_array(matrix)
        graphs.append(Graph(position[np.stack(entries.coords[::-1])], size, entries.data))
        real.append(torch.from_numpy(np.bincount(position, minlength=size) > 0))
    order = torch.full((roots << levels,), -1)
    order[positions[0]] = torch.arange(graph.num_vertices)
    return Levels(tuple(graphs), tuple(real), order)


def _check_padding(roots: int, levels: int) -> None:
    if roots << min(levels, 64) > MAX_PADDED_VERTICES:
        raise ValueError(f"{levels} levels would pad to over {MAX_PADDED_VERTICES:,} vertices")
