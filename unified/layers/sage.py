"""GraphSAGE with the mean aggregator (Hamilton, Ying and Leskovec, 2017)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer
from unified.layers.definitions import identity, inverse
from unified.pyg.reference import Reference, call_per_signal, require


class SAGE(Layer):
    """S_0 = I and S_1 = D⁻¹A: the vertex itself, and the mean over its in-neighbours.

    Weights are ignored; loops are kept, and none is added. As in PyG, and unlike in the paper,
    neighbours are not sampled and the output is not scaled to unit length.
    """

    replaces = ("torch_geometric.nn.SAGEConv",)

    def __init__(self, in_channels: int, out_channels: int, *, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, slices=2, bias=bias)

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = graph.dense(weighted=False)
        return torch.stack([identity(a), inverse(a.sum(1))[:, None] * a])

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        return forms.Recurrence(graph.operator(weighting.mean, like=x), 2)

    def reference(self) -> Reference:
        from torch_geometric.nn import SAGEConv

        module = SAGEConv(self.in_channels, self.out_channels, bias=self.bias is not None)
        weights = {
            "lin_r.weight": self.weight[:, :, 0],
            "lin_l.weight": self.weight[:, :, 1],
            "lin_l.bias": self.bias,
        }
        return Reference(module, weights, call_per_signal, takes_adjacency=True)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, aggr="mean", normalize=False, root_weight=True, project=False)
        if module.lin_l.weight.shape != module.lin_r.weight.shape:
            raise ValueError("SAGEConv with two different in_channels (bipartite) is not supported")
        q, p = module.lin_l.weight.shape
        return cls(p, q, bias=module.lin_l.bias is not None, **options)
