"""Cluster-GCN's layer (Chiang et al., 2019)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from unified import forms
from unified.graph import Graph
from unified.graph.sparse import Sparse
from unified.layer import Layer
from unified.layers.definitions import identity
from unified.pyg import Reference, require


class ClusterGCN(Layer):
    """S_0 = I and S_1 = D⁻¹(Â + λI), where Â has one loop at each vertex and D is its in-degree.

    λ is `diag_lambda`. Weights are ignored. The paper's sampling of clusters is no part of it.
    """

    replaces = ("torch_geometric.nn.ClusterGCNConv",)
    search_ranges = {"diag_lambda": [0.0, 0.5, 1.0]}

    def __init__(
        self, in_channels: int, out_channels: int, *, diag_lambda: float = 0.0, bias: bool = True
    ) -> None:
        if not (isinstance(diag_lambda, int | float) and math.isfinite(diag_lambda)):
            raise ValueError(f"diag_lambda must be a finite number, got {diag_lambda!r}")
        super().__init__(in_channels, out_channels, slices=2, bias=bias)
        self.diag_lambda = float(diag_lambda)

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = graph.dense(weighted=False).fill_diagonal_(1)
        return torch.stack([identity(a), (a + self.diag_lambda * identity(a)) / a.sum(1)[:, None]])

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        mean = graph.operator(_enhanced_mean, self.diag_lambda, like=x)
        return forms.Recurrence(mean, 2)

    def reference(self) -> Reference:
        from torch_geometric.nn import ClusterGCNConv

        sizes = self.in_channels, self.out_channels
        module = ClusterGCNConv(*sizes, self.diag_lambda, bias=self.bias is not None)
        root, neighbours = self.weight[:, :, 0], self.weight[:, :, 1]
        weights = {"lin_root.weight": root, "lin_out.weight": neighbours, "lin_out.bias": self.bias}
        return Reference(module, weights, _call_in_dtype_of_x)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, add_self_loops=True, aggr="add")
        q, p = module.lin_out.weight.shape
        bias = module.lin_out.bias is not None
        return cls(p, q, diag_lambda=module.diag_lambda, bias=bias, **options)


def _enhanced_mean(graph: Graph, diag_lambda: float) -> Sparse:
    arcs = graph.arcs(loops=True)
    shares = arcs.shares(torch.float64)
    return arcs.matrix(shares + diag_lambda * shares * (arcs.source == arcs.target))


def _call_in_dtype_of_x(module: Callable[..., Tensor], x: Tensor, graph: Graph) -> Tensor:
    """Call PyG with x's type as torch's default, since it computes the degrees in that type."""
    default_dtype = torch.get_default_dtype()
    torch.set_default_dtype(x.dtype)
    try:
        return module(x, graph.edge_index)
    finally:
        torch.set_default_dtype(default_dtype)
