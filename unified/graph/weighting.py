"""The built-in layers' operators, for `Graph.operator`. The arcs' weights get their gradient.

The dense route must not use these: agreement between the two would prove nothing.
"""

from __future__ import annotations

import torch
from torch import Tensor

from unified.graph.base import Graph
from unified.graph.pattern import Arcs
from unified.graph.sparse import Sparse


def _inverse(degree: Tensor, root: bool) -> Tensor:
    """0 where the degree is 0, and so is its gradient."""
    safe = degree.masked_fill(none := degree == 0, 1)
    return (safe.sqrt() if root else safe).reciprocal().masked_fill(none, 0)


def balanced(arcs: Arcs, weight: Tensor, outwards: bool = False) -> Tensor:
    """Each weight over the roots of the degrees at its two ends."""
    scale = _inverse(arcs.sums(weight, outwards), root=True)
    # This grouping keeps a symmetric matrix symmetric to the last bit.
    return weight * (arcs.at_targets(scale) * arcs.at_sources(scale))


def adjacency(graph: Graph) -> Sparse:
    arcs = graph.arcs()
    return arcs.matrix(arcs.weight)


def counts(graph: Graph) -> Sparse:
    """1 on each arc, whatever its weight."""
    return graph.arcs().pattern


def mean(graph: Graph) -> Sparse:
    """Over in-neighbours, whatever the weights."""
    arcs = graph.arcs()
    return arcs.matrix(arcs.shares(torch.float64))


def normalised(graph: Graph, loops: bool) -> Sparse:
    """D^-½ A D^-½ by in-degree; `loops` first gives a loop of weight 1 where there is none."""
    arcs = graph.arcs(loops=loops)
    return arcs.matrix(balanced(arcs, arcs.weight))


def normalised_counts(graph: Graph) -> Sparse:
    """The same with loops, whatever the weights."""
    arcs = graph.arcs(loops=True)
    return arcs.matrix(balanced(arcs, arcs.pattern.values[:, 0]))


def laplacian_values(arcs: Arcs, normalization: str | None) -> Tensor:
    """`unified.laplacian`, on arcs with loops."""
    loop = arcs.source == arcs.target
    weight = arcs.weight.masked_fill(loop, 0)
    if normalization == "sym":
        return torch.where(loop, 1, -balanced(arcs, weight, outwards=True))
    degree = arcs.sums(weight, outwards=True)
    if normalization == "rw":
        return torch.where(loop, 1, -weight * arcs.at_sources(_inverse(degree, root=False)))
    return torch.where(loop, arcs.at_sources(degree), -weight)


def laplacian(graph: Graph, normalization: str | None, shift: float = 0.0) -> Sparse:
    """L − shift · I."""
    arcs = graph.arcs(loops=True)
    values = laplacian_values(arcs, normalization)
    return arcs.matrix(torch.where(arcs.source == arcs.target, values - shift, values))
