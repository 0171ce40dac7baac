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
    """The graphs of a coarsening, from the finest to the coarsest.

    Vertex v of one level has the children 2v and 2v + 1 on the level before it. Isolated padding
    vertices stand in for missing children, and `real[level]` marks the others. `order[v]` is the
    original vertex at position v of the finest level, and −1 on padding.
    """

    graphs: tuple[Graph, ...]
    real: tuple[Tensor, ...]
    order: Tensor

    def arrange(self, x: Tensor) -> Tensor:
        """Put x [..., original vertices, channels] in the finest level's order, padded with 0."""
        _check_signal(x, int(self.real[0].sum()), "the original graph")
        order = self.order.to(x.device)
        return x.index_select(-2, order.clamp(min=0)).masked_fill((order < 0)[:, None], 0)

    def pool(self, x: Tensor, level: int = 0, size: int = 2) -> Tensor:
        """Take the maximum over each group of `size` consecutive vertices, ignoring padding.

        A group that holds only padding gives 0.
        """
        pooled_level = self._level_after_pooling(level, size)
        _check_signal(x, len(self.real[level]), f"level {level}")
        masked = x.masked_fill(~self.real[level].to(x.device)[:, None], -torch.inf)
        pooled = masked.unflatten(-2, (-1, size)).max(-2).values
        return pooled.masked_fill(~self.real[pooled_level].to(x.device)[:, None], 0)

    def unpadded(self, level: int) -> Graph:
        """Return a level's graph without its padding.

        A layer gives the real vertices the same output on it, for less work.
        """
        return self.graphs[level].subgraph(self.real[level].nonzero()[:, 0])

    def children(self, level: int, size: int) -> Tensor:
        """Return the vertices that `pool` compares for each real parent, as [parents, size].

        They are numbered as in `unpadded`. A parent with fewer children repeats some.
        """
        parents = self.real[self._level_after_pooling(level, size)]
        # A real vertex's first child is real, so padding repeats the sibling before it.
        return (self.real[level].cumsum(0) - 1).view(-1, size)[parents]

    def _level_after_pooling(self, level: int, size: int) -> int:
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
    num_roots = matrices[-1].shape[0]
    _check_padding(num_roots, levels)
    positions = _tree_positions(parents, num_roots)

    graphs, real = [], []
    for level, (matrix, position) in enumerate(zip(matrices, positions, strict=True)):
        size = num_roots << (levels - level)
        entries = sp.coo_array(matrix)
        target, source = entries.coords
        graphs.append(Graph(position[np.stack([source, target])], size, entries.data))
        real.append(torch.from_numpy(np.bincount(position, minlength=size) > 0))
    order = torch.full((num_roots << levels,), -1)
    order[positions[0]] = torch.arange(graph.num_vertices)
    return Levels(tuple(graphs), tuple(real), order)


def _tree_positions(parents: list[np.ndarray], num_roots: int) -> list[np.ndarray]:
    """Return each vertex's position in its padded level, for each level from the finest."""
    positions = [np.arange(num_roots)]
    for parent in reversed(parents):
        _, first_children = np.unique(parent, return_index=True)
        is_second_child = np.ones(len(parent), dtype=np.int64)
        is_second_child[first_children] = 0
        positions.insert(0, 2 * positions[0][parent] + is_second_child)
    return positions


def _check_padding(num_roots: int, levels: int) -> None:
    if num_roots << min(levels, 64) > MAX_PADDED_VERTICES:
        raise ValueError(f"{levels} levels would pad to over {MAX_PADDED_VERTICES:,} vertices")
