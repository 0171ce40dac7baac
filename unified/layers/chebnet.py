"""ChebNet (Defferrard, Bresson and Vandergheynst, 2016)."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from unified import forms, operators
from unified.graph import Graph, spectra, weighting
from unified.graph.sparse import Sparse
from unified.layer import Layer, check_sizes
from unified.layers.definitions import chebyshev_terms, identity, laplacian
from unified.pyg.reference import Reference, require, slice_weights


class ChebNet(Layer):
    """S_k = T_k(2L/λ − I) for k < terms, where T_k is the Chebyshev polynomial of degree k.

    `normalization` picks L, as in `unified.laplacian`. λ is `lambda_max`: a number, "exact"
    (undirected graphs), or None for PyG's bound: 2, or twice the largest degree for D − A.
    Each graph of a batch has its own.
    """

    replaces = ("torch_geometric.nn.ChebConv",)
    search_ranges = {"terms": [2, 3, 4]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        terms: int = 3,
        lambda_max: float | str | None = None,
        normalization: str | None = "sym",
        bias: bool = True,
    ) -> None:
        check_sizes(terms=terms)
        operators.check_normalization(normalization)
        if isinstance(lambda_max, Tensor):
            lambda_max = lambda_max.squeeze().tolist()
        if isinstance(lambda_max, numbers.Real) and 0 < float(lambda_max) < math.inf:
            lambda_max = float(lambda_max)
        elif lambda_max not in (None, "exact"):
            raise ValueError(f"lambda_max must be positive, 'exact' or None, got {lambda_max!r}")
        super().__init__(in_channels, out_channels, slices=terms, bias=bias)
        self.lambda_max, self.normalization = lambda_max, normalization

    @property
    def terms(self) -> int:
        return self.slices

    def allocation(self, x: None, graph: Graph) -> Tensor:
        big_l = laplacian(graph, self.normalization)
        bound = self._bound_by_definition(big_l, graph)
        scaled = 2 * big_l / bound.masked_fill(bound == 0, 2)[:, None] - identity(big_l)
        return chebyshev_terms(scaled, self.terms)

    def _bound_by_definition(self, big_l: Tensor, graph: Graph) -> Tensor:
        """Return λ at each vertex, by dense algebra."""
        if isinstance(self.lambda_max, float | int):
            return torch.full_like(big_l[0], self.lambda_max)
        exact = self.lambda_max == "exact"
        if exact:
            spectra.require_undirected(graph, "the exact λmax")
            if self.normalization == "rw":  # the symmetric one has the same eigenvalues
                big_l = laplacian(graph, "sym")
        bound = torch.zeros_like(big_l[0])
        for part in spectra.members(graph):
            block = big_l[part][:, part]
            largest = torch.linalg.eigvalsh(block)[-1] if exact else 2 * block.diagonal().max()
            bound = bound.index_put((part.to(bound.device),), largest)
        return bound

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        scaled = graph.operator(scaled_laplacian, self.normalization, self.lambda_max, like=x)
        return forms.Recurrence(scaled, self.terms, basis="chebyshev")

    def bound(self, graph: Graph) -> Any:
        """Return the λ that is used on this graph: a tensor, if a batch's graphs differ in it."""
        return bound_of(graph, self.normalization, self.lambda_max)

    def reference(self) -> Reference:
        from torch_geometric.nn import ChebConv

        def call(module: Callable[..., Tensor], x: Tensor, graph: Graph) -> Tensor:
            arguments = x, graph.edge_index, graph.weight.to(x.dtype)
            bound = self.bound(graph)
            if isinstance(bound, Tensor):
                return module(*arguments, batch=graph.parts, lambda_max=bound.to(x))
            return module(*arguments, lambda_max=bound)

        sizes = self.in_channels, self.out_channels, self.terms
        module = ChebConv(*sizes, self.normalization, self.bias is not None)
        caveat = ""
        if self.normalization is None and self.lambda_max is None:
            caveat = (
                "with normalization=None, ChebConv takes one λ from all the graphs of a batch, and "
                "ChebNet gives each graph its own: set lambda_max, to a number or to 'exact'"
            )
        return Reference(module, slice_weights(self), call, caveat)

    def _exported(self, reference: Reference) -> nn.Module:
        if self.lambda_max is None or (self.lambda_max == 2 and self.normalization):
            return reference.module
        from unified.pyg.cheb_conv import ScaledChebConv

        sizes = self.in_channels, self.out_channels, self.terms
        return ScaledChebConv(
            *sizes, self.normalization, self.bias is not None, lambda_max=self.lambda_max
        )

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, aggr="add")
        q, p = module.lins[0].weight.shape
        return cls(
            p,
            q,
            terms=len(module.lins),
            normalization=module.normalization,
            bias=module.bias is not None,
            **options,
        )


def bound_of(graph: Graph, normalization: str | None, lambda_max: float | str | None) -> Any:
    """Return λ as PyG takes it: one number, or a tensor with one for each graph of a batch."""
    bounds, parts = graph.cached(_bounds, normalization, lambda_max), graph.parts
    if parts is None or (bounds == bounds[0]).all():
        return float(bounds[0].detach())
    return bounds.new_ones(int(parts.max()) + 1).index_put((parts.to(bounds.device),), bounds)


def _bounds(graph: Graph, normalization: str | None, lambda_max: float | str | None) -> Tensor:
    """Return λ at each vertex."""
    arcs, n = graph.arcs(loops=True), graph.num_vertices
    if lambda_max == "exact":
        bounds = spectra.lambda_max_by_vertex(graph, normalization).to(arcs.weight.device)
    elif isinstance(lambda_max, float | int):
        bounds = arcs.weight.new_full((n,), lambda_max)
    else:
        values = weighting.laplacian_values(arcs, normalization)
        parts = graph.parts
        if parts is None:
            parts = arcs.target.new_zeros(n).long()
        else:
            parts = parts.unique(sorted=False, return_inverse=True)[1]
        largest = values.new_zeros(n).scatter_reduce(0, arcs.at_targets(parts), values, "amax")
        bounds = 2 * largest[parts]
    # Without edges D − A is 0, and every λ gives the same S.
    return bounds.masked_fill(bounds == 0, 2)


def scaled_laplacian(
    graph: Graph, normalization: str | None, lambda_max: float | str | None
) -> Sparse:
    """Return 2L/λ − I. Each graph of a batch may have its own λ."""
    bounds = graph.cached(_bounds, normalization, lambda_max)
    arcs = graph.arcs(loops=True)
    scale = arcs.at_targets(2 / bounds.to(arcs.weight))
    values = weighting.laplacian_values(arcs, normalization) * scale
    return arcs.matrix(torch.where(arcs.source == arcs.target, values - 1, values))
