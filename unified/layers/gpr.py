"""GPR-GNN (Chien et al., 2021)."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer, check_sizes
from unified.layers.appnp import pagerank
from unified.layers.attention import check_rates
from unified.layers.definitions import normalised, powers, with_loops


class GPR(Layer):
    """S = Σ γ_k G^k for k = 0 … hops, one slice, where G is GCN's S and γ is learned.

    γ is `coefficients`, and starts as APPNP's for this `alpha`. The paper propagates the output
    of a whole network. Here Θ is that network's last linear map, the bias is added after the
    propagation, and there is no dropout between the two.
    """

    fixed = False
    form_takes_sparse = True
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
        self.coefficients = nn.Parameter(torch.tensor(pagerank(hops, self.alpha)))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        with torch.no_grad():
            self.coefficients.copy_(self.coefficients.new_tensor(pagerank(self.hops, self.alpha)))

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        a = with_loops(graph)
        terms = powers(normalised(a, a.sum(1)), self.hops + 1)
        return torch.einsum("k,kji->ji", self.coefficients.to(a), terms)[None]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        g = graph.operator(weighting.normalised, True, like=x)
        return forms.Recurrence(g, self.hops + 1, coefficients=self.coefficients)
