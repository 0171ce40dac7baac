"""The ARMA filter (Bianchi et al., 2021)."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.block import Block, Route
from unified.graph import Graph, weighting
from unified.kernels.dense import affine
from unified.layer import Layer, check_sizes
from unified.layers.attention import check_rates
from unified.layers.definitions import normalised
from unified.pyg import Reference, require


class ARMA(Block):
    """S = D^-½ A D^-½. Each of the `stacks` takes `steps` of h ← ReLU(Θ·S·h + V·x + b) from h = x.

    y is their mean. `dropout` acts on the x that V reads. `weight` is the first step's Θ, `later`
    the others', and `root` is V.
    """

    replaces = ("torch_geometric.nn.ARMAConv",)
    smooth = False
    in_the_middle = False
    is_linear = False
    search_ranges = {"steps": [1, 2, 3]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        stacks: int = 2,
        steps: int = 2,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        check_sizes(stacks=stacks, steps=steps)
        check_rates(dropout=dropout)
        super().__init__(in_channels, out_channels, bias=bias)
        p, q = in_channels, out_channels
        self.stacks, self.steps, self.dropout = stacks, steps, dropout
        self.weight = nn.Parameter(torch.empty(stacks, p, q))
        self.later = nn.Parameter(torch.empty(steps - 1, stacks, q, q)) if steps > 1 else None
        self.root = nn.Parameter(torch.empty(steps, stacks, p, q))
        self.bias = nn.Parameter(torch.empty(steps, stacks, 1, q)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for maps in (self.root, self.later):
            if maps is not None:
                bound = math.sqrt(6 / sum(maps.shape[2:]))
                nn.init.uniform_(maps, -bound, bound)

    @property
    def theta(self) -> Tensor:
        """Return the first step's Θ, with the stacks side by side."""
        return self.weight.mT.flatten(0, 1)[:, :, None]

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = graph.dense()
        return normalised(a, a.sum(1))[None]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        return forms.Weighted(graph.operator(weighting.normalised, False, like=x))

    def compose(self, route: Route, x: Tensor, start: Tensor) -> Tensor:
        states = [x] * self.stacks
        maps_by_step = [self.weight] if self.later is None else [self.weight, *self.later]
        for t, maps in enumerate(maps_by_step):
            rows = nn.functional.dropout(x, self.dropout, self.training).flatten(0, -2)
            for k, h in enumerate(states):
                bias = None if self.bias is None else self.bias[t, k, 0]
                h = route.step(h, bias, maps[k].T[:, :, None])
                states[k] = affine(rows, self.root[t, k], h.flatten(0, -2)).relu_().view(h.shape)
        return functools.reduce(torch.add, states) / self.stacks

    def reference(self) -> Reference:
        from torch_geometric.nn import ARMAConv

        sizes = self.in_channels, self.out_channels, self.stacks, self.steps
        module = ARMAConv(*sizes, dropout=self.dropout, bias=self.bias is not None)
        later: Tensor | None = self.later
        if later is None:  # PyG has this weight even for a single step, and never reads it
            later = self.weight.new_zeros(module.weight.shape)
        weights = {
            "init_weight": self.weight,
            "root_weight": self.root,
            "bias": self.bias,
            "weight": later,
        }
        return Reference(module, weights)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, shared_weights=False, aggr="add")
        if type(module.act) is not nn.ReLU:
            raise ValueError(f"ARMAConv with act={module.act} is not supported")
        stacks, p, q = module.init_weight.shape
        return cls(
            p,
            q,
            stacks=stacks,
            steps=module.num_layers,
            dropout=module.dropout,
            bias=module.bias is not None,
            **options,
        )
