"""SGC (Wu et al., 2019)."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer, check_sizes
from unified.layers.definitions import normalised, with_loops
from unified.pyg import Reference, require


class SGC(Layer):
    """S = G^hops, one slice, where G = D^-½ Â D^-½ is GCN's S.

    The paper computes S·x once, before training. This layer keeps nothing of x, so it can
    follow dropout or another layer.
    """

    replaces = ("torch_geometric.nn.SGConv",)
    blurs = True
    search_ranges = {"hops": [1, 2, 3]}

    def __init__(
        self, in_channels: int, out_channels: int, *, hops: int = 2, bias: bool = True
    ) -> None:
        check_sizes(0, hops=hops)
        super().__init__(in_channels, out_channels, bias=bias)
        self.hops = hops

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = with_loops(graph)
        return normalised(a, a.sum(1)).matrix_power(self.hops)[None]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        g = graph.operator(weighting.normalised, True, like=x)
        return forms.Recurrence(g, self.hops + 1, coefficients=[0.0] * self.hops + [1.0])

    def reference(self) -> Reference:
        from torch_geometric.nn import SGConv

        module = SGConv(self.in_channels, self.out_channels, self.hops, bias=self.bias is not None)
        weights = {"lin.weight": self.weight[:, :, 0], "lin.bias": self.bias}
        return Reference(module, weights, takes_adjacency=True)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, add_self_loops=True, aggr="add")
        q, p = module.lin.weight.shape
        return cls(p, q, hops=module.K, bias=module.lin.bias is not None, **options)
