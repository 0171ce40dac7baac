"""MixHop (Abu-El-Haija et al., 2019)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer, check_sizes
from unified.layers.attention import has_small_theta
from unified.layers.definitions import normalised, with_loops
from unified.pyg.reference import Reference, one_input, require


class MixHop(Layer):
    """S_k = G^powers[k], where G is GCN's S. Each slice writes its own output channels.

    `out_channels` counts them all, where PyG's counts one power's. They are shared out evenly,
    and the first powers take what is left over.
    """

    replaces = ("torch_geometric.nn.MixHopConv",)

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        powers: Sequence[int] = (0, 1, 2),
        bias: bool = True,
    ) -> None:
        if not isinstance(powers, Sequence) or not 0 < len(set(powers)) == len(powers):
            raise ValueError(f"powers must be a list of distinct integers, got {powers!r}")
        for power in powers:
            check_sizes(0, powers=power)
        super().__init__(in_channels, out_channels, slices=len(powers), bias=bias)
        self.powers = tuple(powers)
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels))
        self._glorot(in_channels, out_channels)

    @property
    def theta(self) -> Tensor:
        blocks = torch.block_diag(*self.weight.tensor_split(self.slices))
        return blocks.unflatten(1, (self.slices, -1)).mT

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = with_loops(graph)
        g = normalised(a, a.sum(1))
        return torch.stack([g.matrix_power(power) for power in self.powers])

    def _contracted(self, s: Tensor, x: Tensor) -> Tensor:
        if has_small_theta(self):
            return super()._contracted(s, x)
        pairs = zip(s, self.weight.tensor_split(self.slices), strict=True)
        return torch.cat([s_k @ (x @ block.T) for s_k, block in pairs], -1)

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        g = graph.operator(weighting.normalised, True, like=x)
        parts = [forms.Recurrence(g, k + 1, coefficients=[0.0] * k + [1.0]) for k in self.powers]
        thetas = self.weight[:, :, None].tensor_split(self.slices)
        return forms.Sum(*parts, thetas=thetas, side_by_side=True)

    def reference(self) -> Reference:
        from torch_geometric.nn import MixHopConv

        blocks = self.weight.tensor_split(self.slices)
        width = len(blocks[0])
        weights: dict[str, Tensor | None] = {}
        module = MixHopConv(self.in_channels, width, list(self.powers), bias=self.bias is not None)
        for power, block in zip(self.powers, blocks, strict=True):
            missing = width - len(block)
            weights[f"lins.{power}.weight"] = pad(block, (0, 0, 0, missing)) if missing else block
        if self.out_channels % self.slices == 0:
            return Reference(module, weights | {"bias": self.bias}, takes_adjacency=True)
        # PyG gives every power the same width, so the narrower ones are padded and then cut.
        channels = [k * width + c for k, block in enumerate(blocks) for c in range(len(block))]
        if self.bias is not None:
            parts = self.bias.tensor_split(self.slices)
            weights["bias"] = torch.cat([pad(part, (0, width - len(part))) for part in parts])

        def call(module: Callable[..., Tensor], x: Tensor, graph: Graph) -> Tensor:
            return module(x, graph.edge_index, graph.weight.to(x.dtype))[..., channels]

        return Reference(
            module, weights, call, f"of MixHopConv's channels, these are ours: {channels}"
        )

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, add_self_loops=True, aggr="add")
        powers = module.powers
        p, q = one_input(module.lins[powers[0]])
        return cls(p, q * len(powers), powers=powers, bias=module.bias is not None, **options)
