"""The residual gated layer (Bresson and Laurent, 2017)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from unified import forms
from unified.forms.base import project, vertex_major
from unified.graph import Graph
from unified.layer import Layer, reset_children
from unified.layers.attention import has_small_theta, in_blocks
from unified.layers.definitions import with_root
from unified.pyg.reference import Reference, call_per_signal, one_input, prefixed, require


class ResGated(Layer):
    """S_q[j, i] = A[j, i] · σ(k(x_j) + q(x_i))_q for each output channel q, and then I.

    Slice q writes channel q alone. Weights are ignored. As in PyG, k, q and Θx always have a bias.
    """

    replaces = ("torch_geometric.nn.ResGatedGraphConv",)
    fixed = False
    form_takes_sparse = True
    is_linear = False

    def __init__(self, in_channels: int, out_channels: int, *, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, slices=2, bias=bias)
        self.slices = out_channels + 1
        self.key = nn.Linear(in_channels, out_channels)
        self.query = nn.Linear(in_channels, out_channels)
        self.value_bias = nn.Parameter(torch.zeros(out_channels))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        reset_children(self)
        nn.init.zeros_(self.value_bias)

    @property
    def theta(self) -> Tensor:
        return torch.cat([in_blocks(self.weight[:, None, :, 0]), self.weight[:, :, 1:]], 2)

    @property
    def _bias_by_slice(self) -> Tensor:
        return pad(self.value_bias.diag(), (0, 1))

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        gates = (self.key(x).mT[..., :, None] + self.query(x).mT[..., None, :]).sigmoid()
        return with_root(gates * graph.dense(weighted=False).to(x.dtype))

    def _contracted(self, s: Tensor, x: Tensor) -> Tensor:
        if has_small_theta(self):
            return super()._contracted(s, x)
        values, root = (x @ matrix.T for matrix in self.weight.unbind(2))
        gated = torch.einsum("...qji,...iq->...jq", s[..., :-1, :, :], values)
        return gated + s[..., -1, :, :] @ root

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        signal = vertex_major(x)
        rows, root = self.weight.split(1, 2)
        k = project(signal, self.key.weight.T, self.backend, self.key.bias)
        q = project(signal, self.query.weight.T, self.backend, self.query.bias)
        pattern, batch = graph.arcs(like=x).pattern, tuple(x.shape[:-2])
        gated = forms.Gated(pattern, k, q, rows, batch=batch, shift=self.value_bias)
        return forms.Sum(gated, root=True, thetas=[rows, root])

    def reference(self) -> Reference:
        from torch_geometric.nn import ResGatedGraphConv

        module = ResGatedGraphConv(self.in_channels, self.out_channels, bias=self.bias is not None)
        weights = prefixed("lin_key", self.key) | prefixed("lin_query", self.query)
        weights |= {"lin_value.weight": self.weight[:, :, 0], "lin_value.bias": self.value_bias}
        weights |= {"lin_skip.weight": self.weight[:, :, 1], "bias": self.bias}
        return Reference(module, weights, call_per_signal)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, edge_dim=None, root_weight=True, aggr="add")
        if type(module.act) is not nn.Sigmoid:
            raise ValueError(f"ResGatedGraphConv with act={module.act} is not supported")
        p, q = one_input(module.lin_key, module.lin_query)
        return cls(p, q, bias=module.bias is not None, **options)
