"""The anti-symmetric deep graph network (Gravina, Bacciu and Gallicchio, 2023)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.block import Block, Route
from unified.graph import Graph, weighting
from unified.layer import Layer, check_sizes
from unified.layers.definitions import identity, normalised, with_loops, with_root
from unified.layers.gcn import plain_gcn
from unified.pyg.reference import Reference, joined


class AntiSymmetric(Block):
    """S = [G, I], where G is GCN's S, in `steps` of h ← h + ε·tanh(Θ·S·h + bias).

    On I, Θ is W − Wᵀ − γI, whose eigenvalues all have the real part −γ.
    """

    replaces = ("torch_geometric.nn.AntiSymmetricConv",)
    is_linear = False
    search_ranges = {"steps": [1, 2, 3]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        steps: int = 2,
        epsilon: float = 0.1,
        gamma: float = 0.1,
        bias: bool = True,
    ) -> None:
        check_sizes(steps=steps)
        super().__init__(in_channels, out_channels, slices=2, bias=bias)
        self.steps, self.epsilon, self.gamma = steps, float(epsilon), float(gamma)
        self.keep_width(out_channels, out_channels, 2)

    @property
    def theta(self) -> Tensor:
        on_neighbours, w = self.weight.unbind(2)
        return torch.stack([on_neighbours, w - w.T - self.gamma * identity(w)], 2)

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = with_loops(graph)
        return with_root(normalised(a, a.sum(1))[None])

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        g = graph.operator(weighting.normalised, True, like=x)
        return forms.Sum(forms.Weighted(g), root=True)

    def compose(self, route: Route, x: Tensor, start: Tensor) -> Tensor:
        for _ in range(self.steps):
            x = torch.add(x, route.step(x, self.bias).tanh(), alpha=self.epsilon)
        return x

    def reference(self) -> Reference:
        from torch_geometric.nn import AntiSymmetricConv

        module = AntiSymmetricConv(
            self.out_channels,
            num_iters=self.steps,
            epsilon=self.epsilon,
            gamma=self.gamma,
            bias=self.bias is not None,
        )
        weights = {
            "phi.lin.weight": self.weight[:, :, 0],
            "W": self.weight[:, :, 1],
            "eye": identity(self.weight),
            "bias": self.bias,
        }
        return joined(Reference(module, weights, takes_adjacency=True), before=self.entry)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        if type(module.act) is not nn.Tanh or plain_gcn(module.phi).bias is not None:
            raise ValueError("AntiSymmetricConv is supported with its default act and phi")
        return cls(
            module.in_channels,
            module.in_channels,
            steps=module.num_iters,
            epsilon=module.epsilon,
            gamma=module.gamma,
            bias=module.bias is not None,
            **options,
        )
