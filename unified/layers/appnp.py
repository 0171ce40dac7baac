"""APPNP (Gasteiger, Bojchevski and Günnemann, 2019)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.graph import Graph
from unified.layer import Layer, check_sizes
from unified.layers.attention import check_rates
from unified.layers.definitions import identity, normalised, with_loops
from unified.operators import normalised_adjacency
from unified.pyg import Reference


class APPNP(Layer):
    """One slice: `hops` rounds of S ← (1 − α) G S + α I from S = I, where G is GCN's S.

    The paper propagates the output of a whole network. Here Θ is that network's last linear
    map, the bias is added after the propagation, and G has no dropout.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        hops: int = 10,
        alpha: float = 0.1,
        bias: bool = True,
    ) -> None:
        check_sizes(0, hops=hops)
        check_rates(alpha=alpha)
        super().__init__(in_channels, out_channels, bias=bias)
        self.hops, self.alpha = hops, float(alpha)

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = with_loops(graph)
        g, s = normalised(a, a.sum(1)), identity(a)
        for _ in range(self.hops):
            s = (1 - self.alpha) * g @ s + self.alpha * identity(a)
        return s[None]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        g = graph.operator(normalised_adjacency, True, like=x)
        return forms.Recurrence(g, self.hops + 1, coefficients=pagerank(self.hops, self.alpha))

    def reference(self) -> Reference:
        weights = {"lin.weight": self.weight[:, :, 0], "bias": self.bias}
        return Reference(_LinearThenAPPNP(self), weights, takes_adjacency=True)


def pagerank(hops: int, alpha: float) -> list[float]:
    """The coefficient of each power of G in APPNP's S."""
    return [alpha * (1 - alpha) ** k for k in range(hops)] + [(1 - alpha) ** hops]


class _LinearThenAPPNP(nn.Module):
    """PyG's APPNP has no weights: this puts it between PyG's `Linear` and a bias."""

    def __init__(self, layer: APPNP) -> None:
        from torch_geometric import nn as pyg

        super().__init__()
        self.lin = pyg.Linear(layer.in_channels, layer.out_channels, bias=False)
        self.propagation = pyg.APPNP(layer.hops, layer.alpha)
        self.bias = None if layer.bias is None else nn.Parameter(torch.zeros(layer.out_channels))

    def forward(self, x: Tensor, edge_index: Any, edge_weight: Tensor | None = None) -> Tensor:
        y: Tensor = self.propagation(self.lin(x), edge_index, edge_weight)
        return y if self.bias is None else y + self.bias
