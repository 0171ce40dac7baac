"""The graph transformer layer of UniMP (Shi et al., 2021)."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from unified import forms
from unified.forms.base import project, vertex_major
from unified.graph import Graph
from unified.layer import Layer, reset_children
from unified.layers.attention import Attention, by_head, in_blocks
from unified.layers.definitions import masked_softmax, with_root
from unified.pyg.reference import Reference, call_per_signal, one_input, prefixed, require


class Transformer(Attention):
    """S_k[j, i] = softmax_i (q_k(x_j) · k_k(x_i) / √C) for each head, and then I.

    i runs over j's in-neighbours: no loop is added, and weights are ignored. `heads`, `concat` and
    `dropout` are GAT's. As in PyG, the queries, the keys and Θx each have a bias.
    """

    replaces = ("torch_geometric.nn.TransformerConv",)
    smooth = True
    loops = False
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
        bias: bool = True,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            heads=heads,
            concat=concat,
            dropout=dropout,
            negative_slope=0,
            bias=bias,
        )
        self.slices = heads + 1
        width = heads * out_channels
        self.query = nn.Linear(in_channels, width, bias)
        self.key = nn.Linear(in_channels, width, bias)
        self.root = nn.Linear(in_channels, self.out_channels, bias=False)
        self.value_bias = nn.Parameter(torch.zeros(width)) if bias else None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        reset_children(self)
        if self.value_bias is not None:
            nn.init.zeros_(self.value_bias)

    @property
    def theta(self) -> Tensor:
        return torch.cat([super().theta, self.root.weight[:, :, None]], 2)

    @property
    def _bias_by_slice(self) -> Tensor | None:
        if self.value_bias is None:
            return None
        head_biases = self.value_bias.view(self.heads, -1)
        return pad(in_blocks(head_biases) if self.concat else head_biases.T, (0, 1))

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        q = self.query(x).unflatten(-1, self.weight.shape[:2])
        k = self.key(x).unflatten(-1, self.weight.shape[:2])
        scores = torch.einsum("...jkc,...ikc->...kji", q, k) / math.sqrt(q.shape[-1])
        s = masked_softmax(scores, graph, loops=False)
        return with_root(s if self.concat else s / self.heads)

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        arcs, signal = graph.arcs(like=x), vertex_major(x)
        scale = int(self.weight.shape[1]) ** -0.5

        def mapped(linear: nn.Linear, factor: float) -> Tensor:
            bias = None if linear.bias is None else linear.bias * factor
            return by_head(
                project(signal, linear.weight.T * factor, self.backend, bias), self.heads
            )

        # First, so that its gradient comes last, once the attention's tensors have been freed.
        root_term = project(signal, self.root.weight.T, self.backend)
        scores = arcs.pattern.dots(mapped(self.query, scale), mapped(self.key, 1), self.backend)
        alpha = arcs.pattern.softmax(scores, self.backend)
        thetas = [self.weight.permute(1, 2, 0), self.root.weight[:, :, None]]
        heads = self._weighted(arcs, alpha, x, shift=self.value_bias)
        return forms.Sum(heads, root=True, thetas=thetas, of_root=root_term)

    def reference(self) -> Reference:
        from torch_geometric.nn import TransformerConv

        sizes = self.in_channels, self.weight.shape[1], self.heads, self.concat
        module = TransformerConv(*sizes, dropout=self.dropout, bias=self.bias is not None)
        weights = prefixed("lin_query", self.query) | prefixed("lin_key", self.key)
        weights |= {
            "lin_value.weight": self.weight.flatten(0, 1),
            "lin_value.bias": self.value_bias,
        }
        weights |= {"lin_skip.weight": self.root.weight, "lin_skip.bias": self.bias}
        return Reference(module, weights, call_per_signal)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, beta=False, edge_dim=None, root_weight=True, aggr="add")
        p, _ = one_input(module.lin_key, module.lin_query)
        return cls(
            p,
            module.out_channels,
            heads=module.heads,
            concat=module.concat,
            dropout=module.dropout,
            bias=module.lin_key.bias is not None,
            **options,
        )
