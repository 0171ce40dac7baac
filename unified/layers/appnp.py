"""APPNP (Gasteiger, Bojchevski and Günnemann, 2019)."""

from __future__ import annotations

from torch import Tensor

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer, check_sizes
from unified.layers.attention import check_rates
from unified.layers.definitions import identity, normalised, with_loops
from unified.pyg.reference import Reference, after_linear


class APPNP(Layer):
    """One slice: `hops` rounds of S ← (1 − α) G S + α I from S = I, where G is GCN's S.

    The paper propagates the output of a whole network. Here Θ is that network's last linear
    map, the bias is added after the propagation, and G has no dropout.
    """

    blurs = True
    search_ranges = {"hops": [5, 10, 16], "alpha": [0.05, 0.1, 0.2, 0.5]}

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
        g = graph.operator(weighting.normalised, True, like=x)
        return forms.Recurrence(g, self.hops + 1, coefficients=pagerank(self.hops, self.alpha))

    def reference(self) -> Reference:
        from torch_geometric import nn as pyg

        return after_linear(self, pyg.APPNP(self.hops, self.alpha))


def pagerank(hops: int, alpha: float) -> list[float]:
    """Return the coefficient of each power of G in APPNP's S."""
    return [alpha * (1 - alpha) ** k for k in range(hops)] + [(1 - alpha) ** hops]
