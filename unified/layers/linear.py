"""The per-vertex linear layer."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from unified import forms
from unified.forms.base import Signal, project
from unified.graph import Graph
from unified.graph.sparse import Sparse
from unified.layer import Layer
from unified.pyg import Reference


class Linear(Layer):
    """S = I: each vertex is mapped on its own, and the edges are ignored."""

    uses_edges = False

    def __init__(self, in_channels: int, out_channels: int, *, bias: bool = True) -> None:
        super().__init__(in_channels, out_channels, bias=bias)

    def allocation(self, x: None, graph: Graph) -> Tensor:
        return torch.eye(graph.num_vertices, dtype=torch.float64)[None]

    def materialize(self, x: Signal, graph: Graph | None = None, **options: object) -> Tensor:
        # I depends only on the number of vertices, which x gives when there is no graph.
        return super().materialize(x, graph or Graph([[], []], x.shape[-2]), **options)  # type: ignore[arg-type]

    def form(self, x: Tensor, graph: Graph | None) -> forms.Form:
        n = x.shape[-2]

        def ones(slices: Tensor) -> Tensor:
            k, j = torch.cartesian_prod(torch.arange(len(slices)), torch.arange(n)).T
            return torch.stack([k, j, j]).to(slices.device)

        return forms.Indexed(_multiply, ones, (n, n))

    def reference(self) -> Reference:
        from torch_geometric.nn import Linear as PygLinear

        module = PygLinear(self.in_channels, self.out_channels, self.bias is not None)
        weights = {"weight": self.weight[:, :, 0], "bias": self.bias}
        return Reference(module, weights, lambda module, x, graph: module(x))

    def _vertices(self, graph: Graph | None) -> int | None:
        return None if graph is None else super()._vertices(graph)


def _multiply(theta: Tensor, x: Signal, bias: Tensor | None, backend: str) -> Tensor:
    if isinstance(x, Sparse):
        return project(x, theta.squeeze(2).T, backend, bias).squeeze(1)
    return nn.functional.linear(x, theta.squeeze(2), bias)
