"""FeaStNet (Verma, Boyer and Verbeek, 2018)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.forms.base import project, vertex_major
from unified.graph import Graph
from unified.layer import Layer, check_sizes, reset_children
from unified.layers.definitions import mean
from unified.pyg.reference import PerSignalCall, Reference, one_input, require


class FeaSt(Layer):
    """S_k[j, i] = softmax_k (u_k·(x_i − x_j) + c_k) / d_j: each arc is shared out over the heads.

    i runs over j's in-neighbours and j itself, which are d_j in all; weights are ignored. u and c
    are `steering`. The heads add up.
    """

    replaces = ("torch_geometric.nn.FeaStConv",)
    fixed = False
    concat = False
    form_takes_sparse = True
    blurs = True
    is_linear = False
    search_ranges = {"heads": [1, 2, 4]}

    def __init__(
        self, in_channels: int, out_channels: int, *, heads: int = 2, bias: bool = True
    ) -> None:
        check_sizes(heads=heads)
        super().__init__(in_channels, out_channels, slices=heads, bias=bias)
        self.weight = nn.Parameter(torch.empty(heads, out_channels, in_channels))
        self._glorot(in_channels, out_channels)
        self.steering = nn.Linear(in_channels, heads)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        reset_children(self)

    @property
    def heads(self) -> int:
        return self.slices

    @property
    def theta(self) -> Tensor:
        return self.weight.permute(1, 2, 0)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        u = (x @ self.steering.weight.T).mT
        scores = u[..., None, :] - u[..., :, None] + self.steering.bias[:, None, None]
        return scores.softmax(-3) * mean(graph.dense(weighted=False).fill_diagonal_(1))

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        arcs = graph.arcs(loops=True, like=x)
        u = project(vertex_major(x), self.steering.weight.T, self.backend).mT
        scores = arcs.at_sources(u) + arcs.at_targets(self.steering.bias[:, None] - u)
        values = scores.softmax(1).flatten(1) * arcs.shares(x.dtype)[:, None]
        return forms.Weighted(arcs.matrix(values), batch=tuple(x.shape[:-2]), slices=self.slices)

    def reference(self) -> Reference:
        from torch_geometric.nn import FeaStConv

        sizes = self.in_channels, self.out_channels, self.slices
        weights = {
            "lin.weight": self.weight.flatten(0, 1),
            "bias": self.bias,
            "u.weight": self.steering.weight,
            "c": self.steering.bias,
        }
        return Reference(FeaStConv(*sizes, bias=self.bias is not None), weights, PerSignalCall())

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, add_self_loops=True, aggr="mean")
        p, heads = one_input(module.u)
        return cls(p, module.out_channels, heads=heads, bias=module.bias is not None, **options)
