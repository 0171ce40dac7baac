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
    """Return 1/degree, or 1/√degree. Where the degree is 0, the result and its gradient are 0."""
    is_zero = degree == 0
    divisor = degree.masked_fill(is_zero, 1)
    if root:
        divisor = divisor.sqrt()
    return divisor.reciprocal().masked_fill(is_zero, 0)


def balanced(arcs: Arcs, weight: Tensor, outwards: bool = False) -> Tensor:
    """Divide each weight by the square roots of the degrees at its two ends.

    Those are in-degrees, or out-degrees with `outwards`.
    """
    scale = _inverse(arcs.sums(weight, outwards), root=True)
    # This grouping keeps a symmetric matrix symmetric to the last bit.
    return weight * (arcs.at_targets(scale) * arcs.at_sources(scale))


def adjacency(graph: Graph) -> Sparse:
    arcs = graph.arcs()
    return arcs.matrix(arcs.weight)


def counts(graph: Graph) -> Sparse:
    """Return the matrix with 1 on each arc, whatever its weight."""
    return graph.arcs().pattern


def mean(graph: Graph) -> Sparse:
    """Return the matrix that averages each vertex's in-neighbours, whatever the weights."""
    arcs = graph.arcs()
    return arcs.matrix(arcs.shares(torch.float64))


def normalised(graph: Graph, loops: bool) -> Sparse:
    """Return D^-½ A D^-½, where D is the in-degree.

    With `loops`, each vertex that has no loop is first given one of weight 1.
    """
    arcs = graph.arcs(loops=loops)
    return arcs.matrix(balanced(arcs, arcs.weight))


def normalised_counts(graph: Graph) -> Sparse:
    """Return D^-½ A D^-½ for a graph with a loop at each vertex, and every weight taken as 1."""
    arcs = graph.arcs(loops=True)
    return arcs.matrix(balanced(arcs, arcs.pattern.values[:, 0]))


def laplacian_values(arcs: Arcs, normalization: str | None) -> Tensor:
    """Return the entries of `unified.laplacian`. The arcs must have been indexed with loops."""
    is_loop = arcs.source == arcs.target
    weight = arcs.weight.masked_fill(is_loop, 0)
    if normalization == "sym":
        return torch.where(is_loop, 1, -balanced(arcs, weight, outwards=True))
    degree = arcs.sums(weight, outwards=True)
    if normalization == "rw":
        return torch.where(is_loop, 1, -weight * arcs.at_sources(_inverse(degree, root=False)))
    return torch.where(is_loop, arcs.at_sources(degree), -weight)


def laplacian(graph: Graph, normalization: str | None, shift: float = 0.0) -> Sparse:
    """Return L − shift · I, where L is `unified.laplacian`."""
    arcs = graph.arcs(loops=True)
    values = laplacian_values(arcs, normalization)
    return arcs.matrix(torch.where(arcs.source == arcs.target, values - shift, values))
