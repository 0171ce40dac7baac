"""The fully connected layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.forms.base import Signal
from unified.graph import Graph
from unified.kernels.dense import affine
from unified.layer import Layer, check_sizes
from unified.layers.linear import Linear
from unified.pyg import Reference


class FC(Layer):
    """S[j·I + i, j, i] = 1: every connection has a parameter of its own.

    x is [..., I, 1], y is [..., J, 1], and the bias is [J, 1].
    """

    replaces = ("torch_geometric.nn.Linear", "torch.nn.Linear")
    _on_graph = False
    uses_edges = False
    is_universal = True

    def __init__(self, in_neurons: int, out_neurons: int, *, bias: bool = True) -> None:
        check_sizes(in_neurons=in_neurons, out_neurons=out_neurons)
        super().__init__(1, 1, slices=in_neurons * out_neurons, bias=bias)
        self.in_neurons, self.out_neurons = in_neurons, out_neurons
        self.bias = nn.Parameter(torch.empty(out_neurons, 1)) if bias else None
        self._glorot(in_neurons, out_neurons)

    def allocation(self, x: None, graph: Graph | None) -> Tensor:
        s = torch.eye(self.slices, dtype=self.weight.dtype)
        return s.view(self.slices, self.out_neurons, self.in_neurons)

    def form(self, x: Tensor, graph: Graph | None) -> forms.Form:
        return forms.Indexed(self._multiply, self._ones, self._sides(x))

    def _multiply(self, theta: Tensor, x: Signal, bias: Tensor | None, backend: str) -> Tensor:
        matrix = theta.view(self.out_neurons, self.in_neurons)
        offset = None if bias is None else bias.view(-1)
        y = affine(x.to_dense().reshape(-1, self.in_neurons), matrix.T, offset)
        return y.view(*x.shape[:-2], self.out_neurons, 1)

    def _ones(self, slices: Tensor) -> Tensor:
        position = torch.arange(len(slices), device=slices.device)
        return torch.stack([position, slices // self.in_neurons, slices % self.in_neurons])

    def reference(self) -> Reference:
        from torch_geometric.nn import Linear as PygLinear

        def call(module: Callable[..., Tensor], x: Tensor, graph: Graph | None) -> Tensor:
            return module(x[..., 0])[..., None]

        weights = {
            "weight": self.weight.view(self.out_neurons, self.in_neurons),
            "bias": None if self.bias is None else self.bias[:, 0],
        }
        module = PygLinear(self.in_neurons, self.out_neurons, self.bias is not None)
        return Reference(module, weights, call)

    @classmethod
    def like(cls, module: Any, *, per_vertex: bool = False, **options: Any) -> Layer:
        outputs, inputs = module.weight.shape
        layer_class = Linear if per_vertex else cls
        return layer_class(inputs, outputs, bias=module.bias is not None, **options)

    def extra_repr(self) -> str:
        return f"{self.in_neurons}, {self.out_neurons}"

    def _sides(self, x: Signal) -> tuple[int, int]:
        return self.out_neurons, self.in_neurons

    def _vertices(self, graph: Graph | None) -> int:
        return self.in_neurons

    def _smaller(self, graph: Graph | None, vertices: int) -> tuple[Layer, int]:
        outputs = min(self.out_neurons, vertices)
        return type(self)(vertices, outputs, bias=self.bias is not None), vertices
