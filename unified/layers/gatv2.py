"""GATv2 (Brody, Alon and Yahav, 2022)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from unified import forms
from unified.forms.base import project, vertex_major
from unified.graph import Graph
from unified.kernels import featured
from unified.layer import Layer
from unified.layers.attention import Attention, by_head, in_blocks
from unified.layers.definitions import looped_arcs, masked_softmax, softmax_on_arcs
from unified.layers.features import call_with_features, features_of, with_mean_loops
from unified.pyg.reference import Reference, call_per_signal, require


class GATv2(Attention):
    """S_k[j, i] = softmax_i a_k·LeakyReLU(Θ_k x_i + W_k x_j + c_k), one slice per head.

    Neighbourhoods, heads and `dropout` are GAT's. W is `target_weight`; c is `score_bias`, which
    PyG has and the paper's equation doesn't. PyG also adds a bias to Θx, as `value_bias=True` does.
    While the rows of S sum to 1, it only shifts c and `bias`. So `from_pyg` folds it into them,
    unless there is `dropout`. With `edge_dim`, the sum inside LeakyReLU gains E_k e for the arc's
    features e.
    """

    replaces = ("torch_geometric.nn.GATv2Conv",)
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
        negative_slope: float = 0.2,
        edge_dim: int | None = None,
        bias: bool = True,
        value_bias: bool = False,
    ) -> None:
        if value_bias and not bias:
            raise ValueError("value_bias=True needs bias=True")
        super().__init__(
            in_channels,
            out_channels,
            heads=heads,
            concat=concat,
            dropout=dropout,
            negative_slope=negative_slope,
            bias=bias,
        )
        self.target_weight = nn.Parameter(torch.empty_like(self.weight))
        self.att = nn.Parameter(torch.empty(heads, out_channels))
        self.score_bias = nn.Parameter(torch.empty(heads * out_channels)) if bias else None
        if value_bias:
            self.value_bias = nn.Parameter(torch.empty(heads * out_channels))
        self._read_features(edge_dim)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.xavier_uniform_(self.target_weight.flatten(0, 1))
        nn.init.xavier_uniform_(self.att)
        if self.score_bias is not None:
            nn.init.uniform_(self.score_bias, -(self.in_channels**-0.5), self.in_channels**-0.5)
        if self._value_bias is not None:
            nn.init.zeros_(self._value_bias)
        if self.edge_dim:
            nn.init.xavier_uniform_(self.edge_map)

    @property
    def _value_bias(self) -> Tensor | None:
        return getattr(self, "value_bias", None)

    @property
    def _bias_by_slice(self) -> Tensor | None:
        if self._value_bias is None:
            return None
        head_biases = self._value_bias.view(self.heads, -1)
        return in_blocks(head_biases) if self.concat else head_biases.T

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        slope = self.negative_slope
        source = torch.einsum("kcp,...ip->...kic", self.weight, x)
        target = torch.einsum("kcp,...jp->...kjc", self.target_weight, x)
        if self._value_bias is not None:
            source = source + self._value_bias.view(self.heads, 1, -1)
        if self.score_bias is not None:
            target = target + self.score_bias.view(self.heads, 1, -1)
        if self.edge_dim:
            ends, e = looped_arcs(graph, features_of(graph, self.edge_dim).to(x.dtype))
            edge_terms = (e @ self.edge_map.T).unflatten(1, self.att.shape).transpose(0, 1)
            sums = source[..., ends[0], :] + target[..., ends[1], :] + edge_terms
            scores = torch.einsum("kc,...kec->...ek", self.att, leaky_relu(sums, slope))
            s = softmax_on_arcs(ends, scores, x.shape[-2])
        else:
            pairs = leaky_relu(source[..., None, :, :] + target[..., :, None, :], slope)
            s = masked_softmax(torch.einsum("kc,...kjic->...kji", self.att, pairs), graph)
        return s if self.concat else s / self.heads

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        arcs, signal, backend = graph.arcs(loops=True, like=x), vertex_major(x), self.backend
        source = project(signal, self.weight.flatten(0, 1).T, backend, self._value_bias)
        target = project(signal, self.target_weight.flatten(0, 1).T, backend, self.score_bias)
        batch, slope = source.shape[1], self.negative_slope
        target, source = by_head(target, self.heads), by_head(source, self.heads)
        probe = self.att.repeat_interleave(batch, 0)
        if self.edge_dim:
            lift = by_head(self.edge_map.T[:, None].expand(-1, batch, -1), self.heads).flatten(1)
            target, source = target.flatten(1), source.flatten(1)
            e = with_mean_loops(graph, self.edge_dim, x)
            scores = featured.rectified(
                arcs.target, arcs.source, slope, target, source, e, lift, probe
            )
        else:
            scores = arcs.pattern.rectified(target, source, probe, slope, backend)
        alpha = arcs.pattern.softmax(scores, backend)
        return self._weighted(arcs, alpha, x, shift=self._value_bias)

    def reference(self) -> Reference:
        from torch_geometric.nn import GATv2Conv

        weights: dict[str, Tensor | None] = {
            "lin_l.weight": self.weight.flatten(0, 1),
            "lin_r.weight": self.target_weight.flatten(0, 1),
            "att": self.att[None],
        }
        if self._value_bias is not None:
            weights |= {"lin_l.bias": self._value_bias, "lin_r.bias": self.score_bias}
            weights["bias"] = self.bias
        elif self.bias is not None and self.score_bias is not None:
            # Copies, not views, so that `from_pyg` leaves what `like` has folded.
            with torch.enable_grad():
                weights |= {"lin_r.bias": self.score_bias.clone(), "bias": self.bias.clone()}
            weights["lin_l.bias"] = torch.zeros_like(self.score_bias)
        module = GATv2Conv(self.in_channels, self.weight.shape[1], **self._options())
        if self.edge_dim:
            weights["lin_edge.weight"] = self.edge_map
            return Reference(module, weights, call_with_features(self.edge_dim))
        return Reference(module, weights, call_per_signal, takes_adjacency=True)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, add_self_loops=True, residual=False, aggr="add", share_weights=False)
        if module.lin_l.weight.shape != module.lin_r.weight.shape:
            raise ValueError("GATv2Conv with two different in_channels is not supported")
        p, q = module.lin_l.weight.shape[1], module.out_channels
        bias = module.bias is not None
        options = {"value_bias": bias and module.dropout > 0} | options
        layer = cls(p, q, bias=bias, **cls._held_by(module), **options)
        if bias and layer._value_bias is None:
            value_bias, score_bias = module.lin_l.bias.detach(), module.lin_r.bias
            shift = value_bias if layer.concat else value_bias.view(layer.heads, -1).mean(0)
            layer.score_bias = nn.Parameter(score_bias + value_bias, score_bias.requires_grad)
            layer.bias = nn.Parameter(module.bias + shift, module.bias.requires_grad)
        return layer

    def _dense_bytes(self, x: Any, slices: int) -> int:
        # On the way to S, every pair of vertices holds one number for each channel of a head.
        return super()._dense_bytes(x, slices) * self.weight.shape[1]
