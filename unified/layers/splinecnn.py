"""SplineCNN (Fey et al., 2018)."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from unified import forms
from unified.graph import Graph
from unified.graph.spectra import UnsuitableGraph
from unified.layer import Layer, check_sizes
from unified.layers.definitions import inverse, spread, with_root
from unified.layers.features import features_of

# By degree: the pieces of a uniform B-spline from its last to its first, as polynomials in t.
PIECES = {
    1: [[1, -1], [0, 1]],
    2: [[1, -2, 1], [1, 2, -2], [0, 0, 1]],
    3: [[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]],
}
MAX_SLICES = 4096


class SplineCNN(Layer):
    """S_k[j, i] = B_k(e) / d_j for each product B_k of uniform B-splines, and then I.

    e is the arc's features, in [0, 1], and d_j counts the arcs into j. Each feature has
    `kernel_size` splines of this `degree`, the first varying fastest with k; `closed` wraps them
    round. Where arcs have only a weight w, their feature is w / (1 + w).
    """

    arc_input = "features"
    search_ranges = {"kernel_size": [3, 5]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        edge_dim: int = 1,
        kernel_size: int = 5,
        degree: int = 1,
        closed: bool = False,
        bias: bool = True,
    ) -> None:
        if degree not in PIECES:
            raise ValueError(f"degree must be 1, 2 or 3, got {degree!r}")
        check_sizes(edge_dim=edge_dim)
        check_sizes(degree + 1, kernel_size=kernel_size)
        if edge_dim * math.log(kernel_size) > math.log(MAX_SLICES + 0.5):
            raise UnsuitableGraph(f"{kernel_size}^{edge_dim} splines are over {MAX_SLICES:,}")
        super().__init__(in_channels, out_channels, slices=kernel_size**edge_dim + 1, bias=bias)
        self.edge_dim, self.kernel_size = edge_dim, kernel_size
        self.degree, self.closed = degree, closed

    def allocation(self, x: None, graph: Graph) -> Tensor:
        size, m = self.kernel_size, self.degree
        spans = size if self.closed else size - m
        e = _coordinates(graph, self.edge_dim)
        k = torch.arange(spans + m, device=e.device)
        t = (e * spans)[:, :, None] + m - k
        # The uniform B-spline on [0, m + 1], as a sum of truncated powers.
        terms = [(-1) ** n * math.comb(m + 1, n) * (t - n).relu() ** m for n in range(m + 2)]
        splines = torch.stack(terms).sum(0) * (t < m + 1) / math.factorial(m)
        wrapped = e.new_zeros(*e.shape, size).index_add(2, k % size, splines)
        products = e.new_ones(len(e), 1)
        for of_feature in wrapped.unbind(1):
            products = (of_feature[:, :, None] * products[:, None, :]).flatten(1)
        degree = graph.dense(weighted=False).sum(1, keepdim=True)
        return with_root(inverse(degree) * spread(graph.edge_index, products, graph.num_vertices))

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        options = self.edge_dim, self.kernel_size, self.degree, self.closed
        return forms.Sum(graph.cached(_splines, *options, x.dtype, x.device), root=True)


def _coordinates(graph: Graph, size: int) -> Tensor:
    """Return the point in [0, 1]^size at which each arc evaluates the splines."""
    e = features_of(graph, size)
    if graph.features is None:
        e = e / (1 + e)
    if ((e < 0) | (e > 1)).any():
        raise UnsuitableGraph("SplineCNN needs the arcs' features in [0, 1]: scale them")
    return e


def _splines(
    graph: Graph,
    axes: int,
    size: int,
    degree: int,
    closed: bool,
    dtype: torch.dtype,
    device: torch.device,
) -> forms.Typed:
    """Return the form of the splines' slices.

    On each arc, only degree + 1 splines of each feature are not 0. `values` holds their products,
    and `k` the slices that these belong to. Each feature in turn multiplies the columns of both.
    """
    n, graph = graph.num_vertices, graph.to(device)
    source, target = graph.edge_index
    spans = size if closed else size - degree
    steps = torch.arange(degree + 1, device=device)
    values = 1 / target.bincount(minlength=n)[target, None].double()
    k = torch.zeros_like(target[:, None])
    pieces = values.new_tensor(PIECES[degree]).T / math.factorial(degree)
    for axis, t in enumerate((_coordinates(graph, axes) * spans).T[:, :, None]):
        span = t.detach().floor().clamp(max=spans - 1)
        splines = torch.cat([(t - span) ** power for power in range(degree + 1)], 1) @ pieces
        values = (splines[:, :, None] * values[:, None]).flatten(1)
        numbers = (span.long() + steps) % size
        k = (numbers[:, :, None] * size**axis + k[:, None]).flatten(1)
    j, i = target.repeat_interleave(k.shape[1]), source.repeat_interleave(k.shape[1])
    return forms.Typed(k.flatten(), j, i, values.flatten().to(dtype), (size**axes, n, n))
