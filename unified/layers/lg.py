"""LightGCN's propagation (He et al., 2020)."""

from __future__ import annotations

from torch import Tensor

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer
from unified.layers.definitions import normalised
from unified.pyg.reference import Reference, after_linear


class LG(Layer):
    """S = D^-½ A D^-½, one slice. No loop is added, so a vertex sees only its in-neighbours.

    The paper's Θ is the identity, on learned embeddings. Here it is a linear map.
    """

    blurs = True

    def __init__(self, in_channels: int, out_channels: int, *, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, bias=bias)

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = graph.dense()
        return normalised(a, a.sum(1))[None]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        return forms.Weighted(graph.operator(weighting.normalised, False, like=x))

    def reference(self) -> Reference:
        from torch_geometric.nn import LGConv

        return after_linear(self, LGConv())
