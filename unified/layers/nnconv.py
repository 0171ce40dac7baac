"""The edge-conditioned layer (Gilmer et al., 2017; Simonovsky and Komodakis, 2017)."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from unified import forms
from unified.graph import Graph
from unified.layer import Layer, check_sizes, reset_children
from unified.layers.definitions import inverse, spread, with_root
from unified.layers.features import call_with_features, features_of, placed
from unified.pyg.reference import Reference, linear_maps, one_input, prefixed, require


class NNConv(Layer):
    """S = [A ⊙ φ_k(e) for k < hidden; A; I], where φ is `edge_network` and e an arc's features.

    A network gives each arc its matrix: φ is all of it but the last linear map, which is Θ. So no
    arc's matrix is ever built. φ is a linear map and a ReLU. `average` divides A by the in-degree.
    """

    replaces = ("torch_geometric.nn.NNConv",)
    fixed = False
    smooth = False
    arc_input = "features"
    form_takes_sparse = True
    in_the_middle = True
    search_ranges = {"hidden": [4, 8, 16]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        edge_dim: int = 1,
        hidden: int = 8,
        average: bool = False,
        bias: bool = True,
    ) -> None:
        check_sizes(edge_dim=edge_dim, hidden=hidden)
        super().__init__(in_channels, out_channels, slices=hidden + 2, bias=bias)
        self.edge_dim, self.average = edge_dim, average
        self.weight = nn.Parameter(torch.empty(in_channels, out_channels, hidden + 2))
        self._glorot(in_channels * self.slices, out_channels)
        self.edge_network = nn.Sequential(nn.Linear(edge_dim, hidden), nn.ReLU())

    def reset_parameters(self) -> None:
        super().reset_parameters()
        reset_children(self)

    @property
    def theta(self) -> Tensor:
        return self.weight.transpose(0, 1)

    @property
    def _reference_per_arc(self) -> int:
        return self.in_channels * self.out_channels

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        a = graph.dense(weighted=False)
        e = features_of(graph, self.edge_dim).to(x.dtype)
        s = torch.cat([spread(graph.edge_index, self.edge_network(e), len(a)), a[None]])
        return with_root(inverse(a.sum(1, keepdim=True)) * s if self.average else s)

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        arcs = graph.arcs(like=x)
        hidden = self.edge_network(placed(graph, self.edge_dim, x))
        values = arcs.ordered(pad(hidden, (0, 1), value=1))
        if self.average:
            values = values * arcs.shares(x.dtype)[:, None]
        return forms.Sum(forms.Weighted(arcs.matrix(values)), root=True)

    def reference(self) -> Reference:
        from torch_geometric import nn as pyg

        p, q, k = self.weight.shape
        flat, last = self.weight.flatten(0, 1), len(self.edge_network)
        network = nn.Sequential(*copy.deepcopy(self.edge_network), nn.Linear(k - 2, p * q))
        module = pyg.NNConv(
            p, q, network, "mean" if self.average else "add", bias=self.bias is not None
        )
        weights = prefixed("nn", self.edge_network) | {"lin.weight": self.weight[:, :, -1].T}
        weights |= {f"nn.{last}.weight": flat[:, :-2], f"nn.{last}.bias": flat[:, -2]}
        return Reference(module, weights | {"bias": self.bias}, call_with_features(self.edge_dim))

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        average = module.aggr == "mean"
        require(module, root_weight=True, aggr="mean" if average else "add")
        maps = linear_maps(module.nn) if type(module.nn) is nn.Sequential else []
        if not maps or maps[-1] is not module.nn[-1] or maps[-1].bias is None:
            raise ValueError("NNConv is supported where nn is a Sequential that ends in a Linear")
        p, q = one_input(module.lin)
        edge_dim, _ = one_input(maps[0])
        hidden, _ = one_input(maps[-1])
        if len(maps[-1].weight) != p * q:
            raise ValueError("two different in_channels (a bipartite layer) are not supported")
        layer = cls(
            p,
            q,
            edge_dim=edge_dim,
            hidden=hidden,
            average=average,
            bias=module.bias is not None,
            **options,
        )
        layer.edge_network = nn.Sequential(*list(module.nn)[:-1])
        return layer
