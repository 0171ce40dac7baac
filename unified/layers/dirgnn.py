"""Dir-GNN on GraphSAGE (Rossi et al., 2023)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.graph import Graph, weighting
from unified.graph.sparse import Sparse
from unified.layer import Layer
from unified.layers.attention import check_rates
from unified.layers.definitions import identity, mean
from unified.pyg.reference import Reference, call_per_signal, one_input, require


class DirGNN(Layer):
    """S = [(1 − α) · the mean over in-neighbours, α · the mean over out-neighbours, I].

    Weights are ignored. PyG has a bias for each slice: `from_pyg` adds them up.
    """

    replaces = ("torch_geometric.nn.DirGNNConv",)
    search_ranges = {"alpha": [0.0, 0.25, 0.5, 0.75]}

    def __init__(
        self, in_channels: int, out_channels: int, *, alpha: float = 0.5, bias: bool = True
    ) -> None:
        check_rates(alpha=alpha)
        super().__init__(in_channels, out_channels, slices=3, bias=bias)
        self.alpha = float(alpha)

    def allocation(self, x: None, graph: Graph) -> Tensor:
        a = graph.dense(weighted=False)
        return torch.stack([(1 - self.alpha) * mean(a), self.alpha * mean(a.T), identity(a)])

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        inwards = forms.Weighted(graph.operator(weighting.mean, like=x), scale=1 - self.alpha)
        outwards = forms.Weighted(graph.operator(_outward_mean, like=x), scale=self.alpha)
        return forms.Sum(inwards, outwards, root=True)

    def reference(self) -> Reference:
        from torch_geometric.nn import DirGNNConv, SAGEConv

        zeros = self.weight.new_zeros(self.out_channels)
        with torch.enable_grad():  # a copy, so that `from_pyg` leaves what `like` has added up
            bias = zeros if self.bias is None else self.bias.clone()
        weights: dict[str, Tensor | None] = {"lin.weight": self.weight[:, :, 2], "lin.bias": bias}
        for k, name in enumerate(("conv_in", "conv_out")):
            weights[f"{name}.lin_l.weight"] = self.weight[:, :, k]
            weights |= dict.fromkeys([f"{name}.lin_l.bias", f"{name}.lin_r.weight"])
        inner = SAGEConv(self.in_channels, self.out_channels, root_weight=False, bias=False)
        module = DirGNNConv(inner, self.alpha)
        return Reference(module, weights, call_per_signal)

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        from torch_geometric.nn import SAGEConv

        inner = module.conv_in
        if type(inner) is not SAGEConv:
            raise ValueError(f"the inner layer must be a SAGEConv, and is a {type(inner).__name__}")
        require(module, root_weight=True)
        require(inner, aggr="mean", normalize=False, project=False, flow="source_to_target")
        layer = cls(*one_input(module.lin, inner.lin_l), alpha=module.alpha, **options)
        layer.bias = nn.Parameter(total_bias(module), module.lin.bias.requires_grad)
        return layer


def total_bias(module: Any) -> Tensor:
    """Return the sum of a DirGNNConv's three biases, each with the weight of its slice."""
    inwards, outwards = module.conv_in.lin_l.bias, module.conv_out.lin_l.bias
    return module.lin.bias + (0 if inwards is None else inwards.lerp(outwards, module.alpha))


def _outward_mean(graph: Graph) -> Sparse:
    pattern = graph.arcs().pattern
    shares = pattern.columns.starts.diff().double().reciprocal()[pattern.columns.owners()]
    return Sparse(shares[:, None], pattern.columns, pattern.rows)
