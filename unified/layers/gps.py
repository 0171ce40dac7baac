"""GraphGPS (Rampášek et al., 2022)."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from unified import forms
from unified.block import Block, Route
from unified.forms.base import linear, project, vertex_major
from unified.graph import Graph
from unified.graph.spectra import UnsuitableGraph
from unified.layer import Layer, check_sizes
from unified.layers.attention import check_rates, in_blocks
from unified.layers.gcn import GCN, plain_gcn
from unified.pyg.reference import Reference, call_per_signal, joined, prefixed, require

NORMS = {"layer": nn.LayerNorm, "batch": nn.BatchNorm1d, None: nn.Identity}


class GPS(Block):
    """S_k[j, i] = softmax_i (q_k(x_j) · k_k(x_i) / √C) over all the i of j's graph, for each head.

    With h = norm(x + `local`(x)) + norm(x + `out`(Θ·S·x)), y = norm(h + `mlp`(h)). `local` is a
    GCN. The heads share the width. `weight` and `bias` stack those of the queries, keys and Θ.
    `norm_type` is "layer" (of each vertex), "batch" or None. No positions are encoded.
    """

    replaces = ("torch_geometric.nn.GPSConv",)
    fixed = False
    smooth = False
    concat = False
    form_takes_sparse = True
    is_linear = False
    search_ranges = {"heads": [1, 2, 4, 8], "dropout": [0.0, 0.3, 0.6]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        heads: int = 1,
        dropout: float = 0.0,
        norm_type: str | None = "layer",
        bias: bool = True,
    ) -> None:
        check_rates(dropout=dropout)
        check_sizes(heads=heads)
        super().__init__(in_channels, out_channels, slices=heads, bias=False)
        q = out_channels
        if q % heads:
            raise UnsuitableGraph(f"{heads} heads can't share a width of {q}")
        if norm_type not in NORMS:
            raise ValueError(f"norm_type must be one of {[*NORMS]}, got {norm_type!r}")
        self.bias = nn.Parameter(torch.empty(3 * q)) if bias else None
        self.keep_width(3 * q, q)
        self.dropout, self.norm_type = dropout, norm_type
        self.local = GCN(q, q, bias=bias)
        self.out = nn.Linear(q, q, bias)
        drop = nn.Dropout(dropout)
        self.mlp = nn.Sequential(nn.Linear(q, 2 * q), nn.ReLU(), drop, nn.Linear(2 * q, q), drop)
        self.norms = nn.ModuleList(NORMS[norm_type](q) for _ in range(3))

    @property
    def heads(self) -> int:
        return self.slices

    @property
    def _blocks(self) -> Tensor:
        """Return each head's map of the values, [heads, C, Q]."""
        return self.weight.view(3, self.slices, -1, self.out_channels)[2]

    @property
    def theta(self) -> Tensor:
        return in_blocks(self._blocks)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        mapped = nn.functional.linear(self.enter(x), self.weight, self.bias)
        q, k, _ = mapped.unflatten(-1, (3, *self._blocks.shape[:2])).unbind(-3)
        scores = torch.einsum("...jkc,...ikc->...kji", q, k) / math.sqrt(q.shape[-1])
        parts = graph.parts
        if parts is not None:
            scores = scores.masked_fill(parts[:, None] != parts, -math.inf)
        return scores.softmax(-1)

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        width, blocks = self.out_channels, self._blocks
        # The keys' bias cancels in the softmax. Left in, its gradient would be rounding errors,
        # which Adam would blow up.
        bias = None if self.bias is None else pad(self.bias[:width], (0, width))
        mapped = project(
            vertex_major(self.enter(x)), self.weight[: 2 * width].T, self.backend, bias
        )
        q, k = mapped.unflatten(2, (2, *blocks.shape[:2])).unbind(2)
        return forms.Within(graph, q, k, blocks.permute(1, 2, 0), tuple(x.shape[:-2]))

    def compose(self, route: Route, x: Tensor, start: Tensor) -> Tensor:
        # The rows of S sum to 1, so the bias of Θx may come after it.
        bias = None if self.bias is None else self.bias[2 * self.out_channels :]
        local = route.through(self.local, x)
        attended = linear(route.step(x, bias), self.out)

        def residual(y: Tensor) -> Tensor:
            return (x + nn.functional.dropout(y, self.dropout, self.training)).flatten(0, -2)

        h = self.norms[0](residual(local)) + self.norms[1](residual(attended))
        return self.norms[2](h + self.mlp(h)).view(x.shape)

    def reference(self) -> Reference:
        from torch_geometric.nn import GCNConv, GPSConv

        q, bias = self.out_channels, self.bias is not None
        module = GPSConv(
            q,
            GCNConv(q, q, bias=bias),
            self.slices,
            self.dropout,
            norm=f"{self.norm_type}_norm" if self.norm_type else None,
            norm_kwargs={"mode": "node"} if self.norm_type == "layer" else None,
            attn_kwargs={"bias": bias},
        )
        weights: dict[str, Tensor | None] = {
            "attn.in_proj_weight": self.weight,
            "attn.in_proj_bias": self.bias,
            "conv.lin.weight": self.local.weight[:, :, 0],
            "conv.bias": self.local.bias,
        }
        weights |= prefixed("attn.out_proj", self.out) | prefixed("mlp", self.mlp)
        suffix = ".module" if self.norm_type == "batch" else ""  # PyG's BatchNorm wraps torch's
        for number, norm in enumerate(self.norms, 1):
            weights |= prefixed(f"norm{number}{suffix}", norm)
        return joined(Reference(module, weights, _call), before=self.entry)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, attn_type="multihead")
        require(module.attn, dropout=0.0, add_zero_attn=False)
        local = plain_gcn(module.conv)
        norm, q = module.norm1, module.channels
        norm_type = {"BatchNorm": "batch", "LayerNorm": "layer"}.get(type(norm).__name__)
        if type(module.mlp[1]) is not nn.ReLU or (norm is not None and not norm_type):
            raise ValueError("GPSConv is supported with ReLU, and with batch_norm or layer_norm")
        if norm_type:
            supported = {"mode": "node"} if norm_type == "layer" else {"momentum": 0.1}
            require(getattr(norm, "module", norm), eps=1e-5, **supported)
        layer = cls(
            q,
            q,
            heads=module.heads,
            dropout=module.dropout,
            norm_type=norm_type,
            bias=module.attn.in_proj_bias is not None,
            **options,
        )
        layer.local = local  # type: ignore[assignment]
        return layer


def _call(module: Callable[..., Tensor], x: Tensor, graph: Graph) -> Tensor:
    """Call GPSConv with the vertices sorted by graph, since PyG needs each graph's together."""
    parts, weight = graph.parts, graph.weight.to(x.dtype)
    if parts is None:
        return call_per_signal(functools.partial(module, edge_weight=weight), x, graph)
    order = parts.argsort(stable=True)
    inverse = order.argsort()
    batch = parts[order].unique(return_inverse=True)[1]

    def call_sorted(signal: Tensor, edge_index: Tensor) -> Tensor:
        return module(signal[order], inverse[edge_index], batch, edge_weight=weight)[inverse]

    return call_per_signal(call_sorted, x, graph)
