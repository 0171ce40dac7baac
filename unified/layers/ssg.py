"""Simple spectral graph convolution (Zhu and Koniusz, 2021)."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer, check_sizes
from unified.layers.attention import check_rates
from unified.layers.definitions import normalised, powers, with_loops
from unified.pyg import Reference, require


class SSG(Layer):
    """S = αI + (1 − α) · the mean of G¹ … G^hops, one slice, where G is GCN's S."""

    replaces = ("torch_geometric.nn.SSGConv",)
    blurs = True
    search_ranges = {"hops": [5, 10, 16], "alpha": [0.05, 0.1, 0.2, 0.5]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hops: int = 16,
        alpha: float = 0.05,
        bias: bool = True,
    ) -> None:
        check_sizes(hops=hops)
        check_rates(alpha=alpha)
        super().__init__(in_channels, out_channels, bias=bias)
        self.hops, self.alpha = hops, float(alpha)

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = with_loops(graph)
        g = powers(normalised(a, a.sum(1)), self.hops + 1)
        return (self.alpha * g[0] + (1 - self.alpha) * g[1:].mean(0))[None]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        coefficients = [self.alpha] + [(1 - self.alpha) / self.hops] * self.hops
        g = graph.operator(weighting.normalised, True, like=x)
        return forms.Recurrence(g, len(coefficients), coefficients=coefficients)

    def reference(self) -> Reference:
        from torch_geometric.nn import SSGConv

        sizes = self.in_channels, self.out_channels
        module = SSGConv(*sizes, self.alpha, self.hops, bias=self.bias is not None)
        weights = {"lin.weight": self.weight[:, :, 0], "lin.bias": self.bias}
        return Reference(module, weights, takes_adjacency=True)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, add_self_loops=True, aggr="add")
        q, p = module.lin.weight.shape
        bias = module.lin.bias is not None
        return cls(p, q, hops=module.K, alpha=module.alpha, bias=bias, **options)
