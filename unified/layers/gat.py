"""GAT (Veličković et al., 2018)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from unified import forms
from unified.forms.base import project
from unified.graph import Graph
from unified.layer import Layer
from unified.layers.attention import Attention, check_rates, vertex_major
from unified.layers.definitions import masked_softmax
from unified.operators import neighbourhoods
from unified.pyg import Reference, call_each, require


class GAT(Attention):
    """S_k[j, i] = softmax_i LeakyReLU(a_src·Θ_k x_i + a_dst·Θ_k x_j), one slice per head.

    i runs over j's in-neighbours and j itself; weights are ignored. Averaged heads divide S by
    their number. `out_channels` counts one head's. In training, `dropout` acts on S, and
    `feature_dropout` on Θx once it has been scored.
    """

    replaces = ("torch_geometric.nn.GATConv",)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        heads: int = 1,
        concat: bool = True,
        dropout: float = 0.0,
        feature_dropout: float = 0.0,
        negative_slope: float = 0.2,
        bias: bool = True,
    ) -> None:
        check_rates(feature_dropout=feature_dropout)
        super().__init__(
            in_channels, out_channels, heads=heads, concat=concat,
            dropout=dropout, negative_slope=negative_slope, bias=bias,
        )  # fmt: skip
        self.feature_dropout = feature_dropout
        self.att_src = nn.Parameter(torch.empty(heads, out_channels))
        self.att_dst = nn.Parameter(torch.empty(heads, out_channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.xavier_uniform_(self.att_src)
        nn.init.xavier_uniform_(self.att_dst)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        h = torch.einsum("kcp,...ip->...kic", self.weight, x)
        source = torch.einsum("kc,...kic->...ki", self.att_src, h)
        target = torch.einsum("kc,...kjc->...kj", self.att_dst, h)
        scores = leaky_relu(source[..., None, :] + target[..., :, None], self.negative_slope)
        return masked_softmax(scores, graph) / (1 if self.concat else self.heads)

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        pattern = graph.operator(neighbourhoods, like=x)
        # a·Θ first, so that scoring costs the same in either order of contraction.
        probes = torch.stack([self.att_src, self.att_dst], 1) @ self.weight
        scores = project(vertex_major(x), probes.permute(2, 1, 0).flatten(1), self.backend)
        source, target = scores.transpose(1, 2).flatten(1).chunk(2, 1)
        alpha = pattern.attention(source, target, self.negative_slope, self.backend)
        return self._weighted(pattern, alpha, x, self.feature_dropout)

    def reference(self) -> Reference:
        from torch_geometric.nn import GATConv

        weights = {
            "lin.weight": self.weight.flatten(0, 1),
            "att_src": self.att_src[None],
            "att_dst": self.att_dst[None],
            "bias": self.bias,
        }
        module = GATConv(self.in_channels, self.weight.shape[1], **self._options())
        caveat = "GATConv has no feature_dropout: it is the same function in eval mode only"
        return Reference(module, weights, call_each, caveat if self.feature_dropout else "", True)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, add_self_loops=True, edge_dim=None, residual=False, aggr="add")
        if module.lin is None:
            raise ValueError("GATConv with a pair of in_channels (bipartite) is not supported")
        held = {
            name: getattr(module, name) for name in ("heads", "concat", "dropout", "negative_slope")
        }
        p = module.lin.weight.shape[1]
        return cls(p, module.out_channels, bias=module.bias is not None, **held, **options)
