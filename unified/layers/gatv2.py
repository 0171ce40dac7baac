"""GATv2 (Brody, Alon and Yahav, 2022)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from unified import forms
from unified.forms.base import project
from unified.graph import Graph
from unified.layer import Layer
from unified.layers.attention import Attention, vertex_major
from unified.layers.definitions import masked_softmax
from unified.operators import neighbourhoods
from unified.pyg import Reference, call_each, require


class GATv2(Attention):
    """S_k[j, i] = softmax_i a_k·LeakyReLU(Θ_k x_i + W_k x_j + c_k), one slice per head.

    Neighbourhoods, heads and `dropout` are GAT's. W is `target_weight`; c is `score_bias`, which
    PyG has and the paper's equation doesn't. PyG also adds a bias to Θx. The rows of S sum to 1,
    so that one only shifts c and `bias`: `from_pyg` folds it into them, and `to_pyg` fixes it at 0.
    """

    replaces = ("torch_geometric.nn.GATv2Conv",)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        heads: int = 1,
        concat: bool = True,
        dropout: float = 0.0,
        negative_slope: float = 0.2,
        bias: bool = True,
    ) -> None:
        super().__init__(
            in_channels, out_channels, heads=heads, concat=concat,
            dropout=dropout, negative_slope=negative_slope, bias=bias,
        )  # fmt: skip
        self.target_weight = nn.Parameter(torch.empty_like(self.weight))
        self.att = nn.Parameter(torch.empty(heads, out_channels))
        self.score_bias = nn.Parameter(torch.empty(heads * out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.xavier_uniform_(self.target_weight.flatten(0, 1))
        nn.init.xavier_uniform_(self.att)
        if self.score_bias is not None:
            nn.init.uniform_(self.score_bias, -(self.in_channels**-0.5), self.in_channels**-0.5)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        source = torch.einsum("kcp,...ip->...kic", self.weight, x)
        target = torch.einsum("kcp,...jp->...kjc", self.target_weight, x)
        if self.score_bias is not None:
            target = target + self.score_bias.view(self.heads, 1, -1)
        pairs = leaky_relu(source[..., None, :, :] + target[..., :, None, :], self.negative_slope)
        scores = torch.einsum("kc,...kjic->...kji", self.att, pairs)
        return masked_softmax(scores, graph) / (1 if self.concat else self.heads)

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        pattern, signal = graph.operator(neighbourhoods, like=x), vertex_major(x)
        source = project(signal, self.weight.flatten(0, 1).T, self.backend)
        target = project(signal, self.target_weight.flatten(0, 1).T, self.backend, self.score_bias)
        j, i = pattern.ends()
        pairs = source.index_select(0, i) + target.index_select(0, j)
        scores = leaky_relu(pairs, self.negative_slope) @ torch.block_diag(*self.att).T
        return self._weighted(pattern, pattern.softmax(scores.mT.flatten(1)), x)

    def reference(self) -> Reference:
        from torch_geometric.nn import GATv2Conv

        weights: dict[str, Tensor | None] = {
            "lin_l.weight": self.weight.flatten(0, 1),
            "lin_r.weight": self.target_weight.flatten(0, 1),
            "att": self.att[None],
        }
        if self.bias is not None and self.score_bias is not None:
            # Copies, not views, so that `from_pyg` leaves what `like` has folded.
            with torch.enable_grad():
                weights |= {"lin_r.bias": self.score_bias.clone(), "bias": self.bias.clone()}
            weights["lin_l.bias"] = torch.zeros_like(self.score_bias)
        module = GATv2Conv(self.in_channels, self.weight.shape[1], **self._options())
        return Reference(module, weights, call_each, takes_adjacency=True)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, add_self_loops=True, edge_dim=None, residual=False, aggr="add")
        require(module, share_weights=False)
        if module.lin_l.weight.shape != module.lin_r.weight.shape:
            raise ValueError("GATv2Conv with two different in_channels is not supported")
        names = ("heads", "concat", "dropout", "negative_slope")
        held = {name: getattr(module, name) for name in names}
        p = module.lin_l.weight.shape[1]
        layer = cls(p, module.out_channels, bias=module.bias is not None, **held, **options)
        if module.bias is not None:
            inner, own = module.lin_l.bias.detach(), module.lin_r.bias
            shift = inner if layer.concat else inner.view(layer.heads, -1).mean(0)
            layer.score_bias = nn.Parameter(own + inner, own.requires_grad)
            layer.bias = nn.Parameter(module.bias + shift, module.bias.requires_grad)
        return layer

    def _dense_bytes(self, x: Any, slices: int) -> int:
        # On the way to S, every pair of vertices holds one number for each channel of a head.
        return super()._dense_bytes(x, slices) * self.weight.shape[1]
