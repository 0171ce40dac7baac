"""The layer of neural molecular fingerprints (Duvenaud et al., 2015)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from unified import forms
from unified.graph import Graph
from unified.layer import Layer, check_sizes
from unified.pyg.reference import Reference, call_per_signal, one_input, require


class MF(Layer):
    """S = [P_d·A for each d, then P_d for each d], where P_d picks the vertices of in-degree d.

    Degrees above `max_degree` count as that, and weights are ignored. The bias is `degree_bias`,
    one for each degree.
    """

    replaces = ("torch_geometric.nn.MFConv",)
    in_the_middle = True

    def __init__(
        self, in_channels: int, out_channels: int, *, max_degree: int = 10, bias: bool = True
    ) -> None:
        check_sizes(0, max_degree=max_degree)
        super().__init__(in_channels, out_channels, slices=2 * (max_degree + 1), bias=False)
        self.max_degree = max_degree
        self.degree_bias = nn.Parameter(torch.zeros(out_channels, max_degree + 1)) if bias else None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.degree_bias is not None:
            nn.init.zeros_(self.degree_bias)

    @property
    def _bias_by_slice(self) -> Tensor | None:
        return None if self.degree_bias is None else pad(self.degree_bias, (self.slices // 2, 0))

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = graph.dense(weighted=False)
        degree = a.sum(1).clamp(max=self.max_degree)
        picks = torch.stack([(degree == d).to(a).diag() for d in range(self.max_degree + 1)])
        return torch.cat([picks @ a, picks])

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        by_degree = graph._shape.cached(_by_degree, self.max_degree, x.dtype, x.device)
        return by_degree.shifted(self._bias_by_slice)

    def reference(self) -> Reference:
        from torch_geometric.nn import MFConv

        count, bias = self.max_degree + 1, self.degree_bias
        weights: dict[str, Tensor | None] = {}
        for d in range(count):
            weights[f"lins_l.{d}.weight"] = self.weight[:, :, d]
            weights[f"lins_r.{d}.weight"] = self.weight[:, :, count + d]
            weights[f"lins_l.{d}.bias"] = None if bias is None else bias[:, d]
        module = MFConv(self.in_channels, self.out_channels, self.max_degree, bias is not None)
        return Reference(module, weights, call_per_signal)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, aggr="add")
        p, q = one_input(module.lins_l[0], module.lins_r[0])
        bias = module.lins_l[0].bias is not None
        return cls(p, q, max_degree=module.max_degree, bias=bias, **options)


def _by_degree(
    graph: Graph, max_degree: int, dtype: torch.dtype, device: torch.device
) -> forms.Typed:
    """Return the form of S, which has an entry for each arc and then one for each vertex."""
    n, count = graph.num_vertices, max_degree + 1
    source, target = graph.to(device).edge_index
    degree = target.bincount(minlength=n).clamp(max=max_degree)
    vertices = torch.arange(n, device=device)
    k = torch.cat([degree[target], count + degree])
    j = torch.cat([target, vertices])
    i = torch.cat([source, vertices])
    return forms.Typed(k, j, i, torch.ones_like(k, dtype=dtype), (2 * count, n, n))
