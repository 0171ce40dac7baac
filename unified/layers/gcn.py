"""GCN (Kipf and Welling, 2017)."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer
from unified.layers.definitions import normalised, with_loops
from unified.pyg import Reference, require


class GCN(Layer):
    """S = D^-½ Â D^-½, one slice. Â adds a loop of weight 1 where there is none; D is in-degree."""

    replaces = ("torch_geometric.nn.GCNConv",)
    blurs = True

    def __init__(self, in_channels: int, out_channels: int, *, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, bias=bias)

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = with_loops(graph)
        return normalised(a, a.sum(1))[None]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        return forms.Weighted(graph.operator(weighting.normalised, True, like=x))

    def reference(self) -> Reference:
        from torch_geometric.nn import GCNConv

        module = GCNConv(self.in_channels, self.out_channels, bias=self.bias is not None)
        weights = {"lin.weight": self.weight[:, :, 0], "bias": self.bias}
        return Reference(module, weights, takes_adjacency=True)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, improved=False, normalize=True, add_self_loops=True, aggr="add")
        q, p = module.lin.weight.shape
        return cls(p, q, bias=module.bias is not None, **options)


def plain_gcn(module: Any) -> Layer:
    """Return our counterpart of a GCNConv that another of PyG's layers holds."""
    from torch_geometric.nn import GCNConv

    if type(module) is not GCNConv:
        raise ValueError(f"the inner layer must be a GCNConv, and is a {type(module).__name__}")
    require(module, flow="source_to_target")
    return GCN.like(module)
