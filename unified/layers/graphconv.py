"""GraphConv (Morris et al., 2019)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer
from unified.layers.definitions import identity
from unified.pyg.reference import Reference, one_input, require


class GraphConv(Layer):
    """S_0 = I and S_1 = A: the vertex itself, and the weighted sum over its in-neighbours."""

    replaces = ("torch_geometric.nn.GraphConv",)

    def __init__(self, in_channels: int, out_channels: int, *, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, slices=2, bias=bias)

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = graph.dense()
        return torch.stack([identity(a), a])

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        return forms.Recurrence(graph.operator(weighting.adjacency, like=x), 2)

    def reference(self) -> Reference:
        from torch_geometric import nn as pyg

        module = pyg.GraphConv(self.in_channels, self.out_channels, bias=self.bias is not None)
        root, neighbours = self.weight[:, :, 0], self.weight[:, :, 1]
        weights = {"lin_root.weight": root, "lin_rel.weight": neighbours, "lin_rel.bias": self.bias}
        return Reference(module, weights, takes_adjacency=True)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, aggr="add")
        p, q = one_input(module.lin_rel, module.lin_root)
        return cls(p, q, bias=module.lin_rel.bias is not None, **options)
