"""The local extremum layer of ASAP (Ranjan, Sanyal and Talukdar, 2020)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from unified import forms
from unified.graph import Graph, weighting
from unified.graph.sparse import Sparse
from unified.layer import Layer
from unified.layers.definitions import identity
from unified.pyg.reference import PerSignalCall, Reference, one_input, require, weights_of


class LE(Layer):
    """S = [A, −D, I], where D is the weighted in-degree: it sums differences along the arcs.

    As in PyG, the first slice has a bias of its own, `arc_bias`, which each arc carries.
    """

    replaces = ("torch_geometric.nn.LEConv",)

    def __init__(self, in_channels: int, out_channels: int, *, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, slices=3, bias=bias)
        self.arc_bias = nn.Parameter(torch.zeros(out_channels)) if bias else None

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self.arc_bias is not None:
            nn.init.zeros_(self.arc_bias)

    @property
    def _bias_by_slice(self) -> Tensor | None:
        return None if self.arc_bias is None else pad(self.arc_bias[:, None], (0, 2))

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = graph.dense()
        return torch.stack([a, -a.sum(1).diag(), identity(a)])

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        shift = None if self.arc_bias is None else self.arc_bias[:, None]
        neighbours = forms.Weighted(graph.operator(weighting.adjacency, like=x), shift=shift)
        degrees = forms.Weighted(graph.operator(_degrees, like=x), scale=-1.0)
        return forms.Sum(neighbours, degrees, root=True)

    def reference(self) -> Reference:
        from torch_geometric.nn import LEConv

        module = LEConv(self.in_channels, self.out_channels, self.bias is not None)
        weights = {f"lin{k + 1}.weight": self.weight[:, :, k] for k in range(3)}
        biases = {"lin1.bias": self.arc_bias, "lin3.bias": self.bias}
        return Reference(module, weights | biases, PerSignalCall(weights_of))

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, aggr="add")
        p, q = one_input(module.lin1, module.lin2)
        return cls(p, q, bias=module.lin3.bias is not None, **options)


def _degrees(graph: Graph) -> Sparse:
    """Return D, the diagonal matrix of the weighted in-degrees."""
    arcs, looped = graph.arcs(), graph.arcs(loops=True)
    degrees = looped.at_targets(arcs.sums(arcs.weight))
    return looped.matrix(degrees * (looped.source == looped.target))
