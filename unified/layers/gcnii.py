"""GCNII (Chen et al., 2020)."""

from __future__ import annotations

import math
from typing import Any

from torch import Tensor

from unified import forms
from unified.block import Block, Route
from unified.graph import Graph, weighting
from unified.kernels.dense import affine
from unified.layer import Layer, check_sizes
from unified.layers.attention import check_rates
from unified.layers.definitions import identity, normalised, with_loops
from unified.pyg.reference import PerSignalCall, Reference, joined, require, weights_of


class GCNII(Block):
    """S = (1 − α)G, where G is GCN's S, and y = Θ·(S·x + αx₀) with Θ = (1 − β)I + βW.

    β is `beta`, or else the paper's log(1 + 0.5 / l) for the block at `position` l.
    """

    replaces = ("torch_geometric.nn.GCN2Conv",)
    reads_start = True
    search_ranges = {"alpha": [0.1, 0.2, 0.5]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        alpha: float = 0.1,
        beta: float | None = None,
        position: int = 1,
        bias: bool = True,
    ) -> None:
        check_sizes(position=position)
        check_rates(alpha=alpha)
        super().__init__(in_channels, out_channels, bias=bias)
        self.alpha = float(alpha)
        self.beta = math.log1p(0.5 / position) if beta is None else beta
        self.keep_width(out_channels, out_channels, 1)

    @property
    def theta(self) -> Tensor:
        return (1 - self.beta) * identity(self.weight)[:, :, None] + self.beta * self.weight

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = with_loops(graph)
        return (1 - self.alpha) * normalised(a, a.sum(1))[None]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        g = graph.operator(weighting.normalised, True, like=x)
        return forms.Weighted(g, scale=1 - self.alpha)

    def compose(self, route: Route, x: Tensor, start: Tensor) -> Tensor:
        y = route.step(x, self.bias)
        matrix = self.alpha * self.theta[:, :, 0].T
        return affine(start.flatten(0, -2), matrix, y.flatten(0, -2)).view(y.shape)

    def reference(self) -> Reference:
        from torch_geometric.nn import GCN2Conv

        module = GCN2Conv(self.out_channels, self.alpha)
        module.beta = self.beta
        inner = Reference(
            module, {"weight1": self.weight[:, :, 0].T}, PerSignalCall(weights_of, twice=True)
        )
        return joined(inner, before=self.entry, bias=self.bias)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, normalize=True, add_self_loops=True, aggr="add")
        if module.weight2 is not None:
            raise ValueError("GCN2Conv with shared_weights=False is not supported")
        q = module.channels
        return cls(q, q, alpha=module.alpha, beta=module.beta, bias=False, **options)
