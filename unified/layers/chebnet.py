"""ChebNet (Defferrard, Bresson and Vandergheynst, 2016)."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

import scipy.sparse as sp
import torch
from torch import Tensor

from unified import forms, operators, spectra
from unified.graph import Graph
from unified.layer import Layer, check_sizes
from unified.layers.definitions import identity, laplacian
from unified.pyg import Reference, require, slice_weights


class ChebNet(Layer):
    """S_k = T_k(2L/λ − I) for k < terms, where T_k is the Chebyshev polynomial of degree k.

    `normalization` picks L, as in `unified.laplacian`. λ is `lambda_max`: a number, "exact"
    (undirected graphs), or None for PyG's bound: 2, or twice the largest degree for D − A.
    """

    replaces = ("torch_geometric.nn.ChebConv",)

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
        if self.lambda_max == "exact":
            spectra.require_undirected(graph, "the exact λmax")
            symmetric = laplacian(graph, self.normalization and "sym")
            bound = float(torch.linalg.eigvalsh(symmetric)[-1])
        else:
            bound = float(self.lambda_max or 2 * big_l.diagonal().max())
        scaled = 2 * big_l / (bound or 2.0) - identity(big_l)
        t = [identity(scaled), scaled]
        while len(t) < self.terms:
            t.append(2 * scaled @ t[-1] - t[-2])
        return torch.stack(t[: self.terms])

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        scaled = graph.operator(_scaled_laplacian, self.normalization, self.lambda_max, like=x)
        return forms.Recurrence(scaled, self.terms, basis="chebyshev")

    def bound(self, graph: Graph) -> float:
        """The λ that this layer uses on this graph."""
        return graph.cached(_bound, self.normalization, self.lambda_max)

    def reference(self) -> Reference:
        from torch_geometric.nn import ChebConv

        def call(module: Callable[..., Tensor], x: Tensor, graph: Graph) -> Tensor:
            weight = graph.weight.to(x.dtype)
            return module(x, graph.edge_index, weight, lambda_max=self.bound(graph))

        sizes = self.in_channels, self.out_channels, self.terms
        module = ChebConv(*sizes, self.normalization, self.bias is not None)
        usual = self.lambda_max is None or (self.lambda_max == 2 and self.normalization)
        caveat = "ChebConv doesn't hold λ: call it with lambda_max=layer.bound(graph)"
        return Reference(module, slice_weights(self), call, "" if usual else caveat)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, aggr="add")
        q, p = module.lins[0].weight.shape
        held = {"terms": len(module.lins), "normalization": module.normalization}
        return cls(p, q, bias=module.bias is not None, **held, **options)


def _bound(graph: Graph, normalization: str | None, lambda_max: float | str | None) -> float:
    if lambda_max == "exact":
        lambda_max = spectra.lambda_max(graph, normalization)
    elif lambda_max is None:
        lambda_max = 2 * operators.laplacian(graph, normalization).diagonal().max()
    # Without edges D − A is 0, and every λ gives the same S.
    return float(lambda_max or 2.0)


def _scaled_laplacian(
    graph: Graph, normalization: str | None, lambda_max: float | str | None
) -> sp.csr_array:
    scale = 2 / graph.cached(_bound, normalization, lambda_max)
    return operators.laplacian(graph, normalization) * scale - sp.eye_array(graph.num_vertices)
