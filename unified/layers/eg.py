"""The efficient graph convolution, EGC-S (Tailor et al., 2022)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.forms.base import project, vertex_major
from unified.graph import Graph, weighting
from unified.layer import Layer, check_sizes, reset_children
from unified.layers.attention import has_small_theta, in_blocks
from unified.layers.definitions import normalised
from unified.pyg.reference import Reference, call_per_signal, one_input, prefixed, require


class EG(Layer):
    """S_(h,r) = diag(w_hr(x_j)) · G for head h and basis r, where G is GCN's S and w is `blend`.

    The heads stand side by side and share each Θ_r; `out_channels` counts one head's. Weights are
    ignored.
    """

    replaces = ("torch_geometric.nn.EGConv",)
    fixed = False
    form_takes_sparse = True
    is_linear = False
    search_ranges = {"heads": [1, 2, 4]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        heads: int = 1,
        bases: int = 4,
        bias: bool = True,
    ) -> None:
        check_sizes(out_channels=out_channels, heads=heads, bases=bases)
        super().__init__(in_channels, heads * out_channels, slices=heads * bases, bias=bias)
        self.heads, self.bases = heads, bases
        self.weight = nn.Parameter(torch.empty(bases, out_channels, in_channels))
        self._glorot(in_channels, bases * out_channels)
        self.blend = nn.Linear(in_channels, heads * bases)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        reset_children(self)

    @property
    def theta(self) -> Tensor:
        shared = self.weight.permute(1, 2, 0).expand(self.heads, -1, -1, -1)
        return in_blocks(shared).mT.flatten(2)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        a = graph.dense(weighted=False).fill_diagonal_(1)
        return self.blend(x).mT[..., None] * normalised(a, a.sum(1))

    def _contracted(self, s: Tensor, x: Tensor) -> Tensor:
        if has_small_theta(self):
            return super()._contracted(s, x)
        s = s.unflatten(-3, (self.heads, -1))
        mixed = torch.einsum("rcp,...ip->...irc", self.weight, x)
        return torch.einsum("...hrji,...irc->...jhc", s, mixed).flatten(-2)

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        g = graph.operator(weighting.normalised_counts, like=x)
        w = project(vertex_major(x), self.blend.weight.T, self.backend, self.blend.bias)
        w, bases = w.unflatten(2, (self.heads, self.bases)), self.weight.permute(1, 2, 0)
        return forms.Blended(g, w, bases, batch=tuple(x.shape[:-2]))

    def reference(self) -> Reference:
        from torch_geometric.nn import EGConv

        sizes = self.in_channels, self.out_channels, None, self.heads, self.bases
        weights = {"bases_lin.weight": self.weight.flatten(0, 1), "bias": self.bias}
        weights |= prefixed("comb_lin", self.blend)
        module = EGConv(*sizes, bias=self.bias is not None)
        return Reference(module, weights, call_per_signal, takes_adjacency=True)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, aggregators=["symnorm"], add_self_loops=True)
        p, _ = one_input(module.comb_lin)
        heads, bias = module.num_heads, module.bias is not None
        q = module.out_channels // heads
        return cls(p, q, heads=heads, bases=module.num_bases, bias=bias, **options)
