"""TAGCN (Du et al., 2017)."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer, check_sizes
from unified.layers.definitions import normalised, powers
from unified.pyg.reference import Reference, require, slice_weights


class TAGCN(Layer):
    """S_k = Ã^k for k = 0 … hops, with Ã = D^-½ A D^-½. Loops are kept, and none is added."""

    replaces = ("torch_geometric.nn.TAGConv",)
    search_ranges = {"hops": [1, 2, 3]}

    def __init__(
        self, in_channels: int, out_channels: int, *, hops: int = 3, bias: bool = True
    ) -> None:
        check_sizes(0, hops=hops)
        super().__init__(in_channels, out_channels, slices=hops + 1, bias=bias)

    @property
    def hops(self) -> int:
        return self.slices - 1

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = graph.dense()
        return powers(normalised(a, a.sum(1)), self.hops + 1)

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        return forms.Recurrence(graph.operator(weighting.normalised, False, like=x), self.slices)

    def reference(self) -> Reference:
        from torch_geometric.nn import TAGConv

        module = TAGConv(self.in_channels, self.out_channels, self.hops, self.bias is not None)
        return Reference(module, slice_weights(self), takes_adjacency=True)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, normalize=True, aggr="add")
        q, p = module.lins[0].weight.shape
        return cls(p, q, hops=module.K, bias=module.bias is not None, **options)
