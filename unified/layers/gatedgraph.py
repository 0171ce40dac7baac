"""The gated graph network (Li et al., 2016)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.block import Block, Route
from unified.graph import Graph, weighting
from unified.kernels.dense import affine
from unified.layer import Layer, check_sizes
from unified.pyg.reference import PerSignalCall, Reference, joined, prefixed, require, weights_of


class GatedGraph(Block):
    """S = A, in `steps` of h ← GRU(Θ_t·S·h, h). The biases are those of `cell`, the GRU."""

    replaces = ("torch_geometric.nn.GatedGraphConv",)
    is_linear = False
    search_ranges = {"steps": [1, 2, 3]}

    def __init__(
        self, in_channels: int, out_channels: int, *, steps: int = 2, bias: bool = True
    ) -> None:
        check_sizes(steps=steps)
        super().__init__(in_channels, out_channels, bias=False)
        self.keep_width(steps, out_channels, out_channels)
        self.steps = steps
        self.cell = nn.GRUCell(out_channels, out_channels, bias)

    @property
    def theta(self) -> Tensor:
        """Return the first step's Θ."""
        return self.weight[0].T[:, :, None]

    def allocation(self, x: None, graph: Graph) -> Tensor:
        return graph.dense()[None]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        return forms.Weighted(graph.operator(weighting.adjacency, like=x))

    def compose(self, route: Route, x: Tensor, start: Tensor) -> Tensor:
        cell, sizes = self.cell, [2 * self.out_channels, self.out_channels]
        for matrix in self.weight:
            # Θ and the GRU's own map of its input, as one.
            from_input = route.step(x, cell.bias_ih, (cell.weight_ih @ matrix.T)[:, :, None])
            from_state = affine(x.flatten(0, -2), cell.weight_hh.T, cell.bias_hh)
            input_gates, input_new = from_input.split(sizes, -1)
            state_gates, state_new = from_state.view(from_input.shape).split(sizes, -1)
            reset, update = (input_gates + state_gates).sigmoid_().chunk(2, -1)
            x = torch.lerp(torch.addcmul(input_new, reset, state_new).tanh_(), x, update)
        return x

    def reference(self) -> Reference:
        from torch_geometric.nn import GatedGraphConv

        module = GatedGraphConv(self.out_channels, self.steps, bias=self.cell.bias)
        weights = prefixed("rnn", self.cell) | {"weight": self.weight}
        return joined(Reference(module, weights, PerSignalCall(weights_of)), before=self.entry)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, aggr="add")
        q = module.out_channels
        return cls(q, q, steps=module.num_layers, bias=module.rnn.bias, **options)
