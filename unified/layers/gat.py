"""GAT (Veličković et al., 2018)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from unified import forms
from unified.forms.base import project, vertex_major
from unified.graph import Graph
from unified.layer import Layer
from unified.layers.attention import Attention, check_rates
from unified.layers.definitions import looped_arcs, masked_softmax, softmax_on_arcs
from unified.layers.features import call_with_features, features_of, with_mean_loops
from unified.pyg.reference import Reference, call_per_signal, require


class GAT(Attention):
    """S_k[j, i] = softmax_i LeakyReLU(a_src·Θ_k x_i + a_dst·Θ_k x_j), one slice per head.

    i runs over j's in-neighbours and j itself; weights are ignored. Averaged heads divide S by
    their number. `out_channels` counts one head's. In training, `dropout` acts on S, and
    `feature_dropout` on Θx once it has been scored. With `edge_dim`, the score gains a_edge·E_k e
    for the arc's features e.
    """

    replaces = ("torch_geometric.nn.GATConv",)
    blurs = True
    is_linear = False
    search_ranges = {"heads": [1, 2, 4, 8], "dropout": [0.0, 0.3, 0.6]}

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
        edge_dim: int | None = None,
        bias: bool = True,
    ) -> None:
        check_rates(feature_dropout=feature_dropout)
        super().__init__(
            in_channels,
            out_channels,
            heads=heads,
            concat=concat,
            dropout=dropout,
            negative_slope=negative_slope,
            bias=bias,
        )
        self.feature_dropout = feature_dropout
        self.att_src = nn.Parameter(torch.empty(heads, out_channels))
        self.att_dst = nn.Parameter(torch.empty(heads, out_channels))
        self._read_features(edge_dim)
        if edge_dim:
            self.att_edge = nn.Parameter(torch.empty(heads, out_channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.xavier_uniform_(self.att_src)
        nn.init.xavier_uniform_(self.att_dst)
        if self.edge_dim:
            nn.init.xavier_uniform_(self.edge_map)
            nn.init.xavier_uniform_(self.att_edge)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        h = torch.einsum("kcp,...ip->...kic", self.weight, x)
        source = torch.einsum("kc,...kic->...ki", self.att_src, h)
        target = torch.einsum("kc,...kjc->...kj", self.att_dst, h)
        if self.edge_dim:
            ends, e = looped_arcs(graph, features_of(graph, self.edge_dim).to(x.dtype))
            edge_scores = (
                (e @ self.edge_map.T).unflatten(1, self.att_edge.shape) * self.att_edge
            ).sum(2)
            scores = (source[..., ends[0]] + target[..., ends[1]]).mT + edge_scores
            s = softmax_on_arcs(ends, leaky_relu(scores, self.negative_slope), x.shape[-2])
        else:
            scores = source[..., None, :] + target[..., :, None]
            s = masked_softmax(leaky_relu(scores, self.negative_slope), graph)
        return s if self.concat else s / self.heads

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        arcs, slope = graph.arcs(loops=True, like=x), self.negative_slope
        # a·Θ first, so that scoring costs the same in either order of contraction.
        probes = torch.stack([self.att_src, self.att_dst], 1) @ self.weight
        signal = x if len(x.shape) == 2 else vertex_major(x)
        scores = project(signal, probes.permute(2, 1, 0).flatten(1), self.backend)
        if scores.dim() > 2:
            scores = scores.mT.flatten(1)
        source, target = scores.chunk(2, 1)
        if self.edge_dim:
            probe = self.att_edge[:, None] @ self.edge_map.unflatten(0, self.att_edge.shape)
            edge_scores = with_mean_loops(graph, self.edge_dim, x) @ probe[:, 0].T
            edge_scores = edge_scores.repeat_interleave(source.shape[1] // self.heads, 1)
            scores = leaky_relu(
                arcs.at_sources(source) + arcs.at_targets(target) + edge_scores, slope
            )
            alpha = arcs.pattern.softmax(scores, self.backend)
        else:
            alpha = arcs.pattern.attention(source, target, slope, self.backend)
        return self._weighted(arcs, alpha, x, self.feature_dropout)

    def reference(self) -> Reference:
        from torch_geometric.nn import GATConv

        weights = {
            "lin.weight": self.weight.flatten(0, 1),
            "att_src": self.att_src[None],
            "att_dst": self.att_dst[None],
            "bias": self.bias,
        }
        module = GATConv(self.in_channels, self.weight.shape[1], **self._options())
        caveat = ""
        if self.training and self.feature_dropout:
            caveat = "GATConv has no feature_dropout: call layer.eval() first, or set it to 0"
        if not self.edge_dim:
            return Reference(module, weights, call_per_signal, caveat, takes_adjacency=True)
        weights |= {"lin_edge.weight": self.edge_map, "att_edge": self.att_edge[None]}
        return Reference(module, weights, call_with_features(self.edge_dim), caveat)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, add_self_loops=True, residual=False, aggr="add")
        if module.lin is None:
            raise ValueError("GATConv with a pair of in_channels (bipartite) is not supported")
        p, q = module.lin.weight.shape[1], module.out_channels
        return cls(p, q, bias=module.bias is not None, **cls._held_by(module), **options)
