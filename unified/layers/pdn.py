"""The pathfinder discovery network (Rozemberczki et al., 2021)."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn

from unified import forms
from unified.graph import Graph, weighting
from unified.layer import Layer, check_sizes, reset_children
from unified.layers.definitions import normalised, one_loop_each
from unified.layers.features import call_with_features, features_of, placed
from unified.pyg.reference import Reference, one_input, prefixed, require


class PDN(Layer):
    """S = D^-½ Â D^-½ as in GCN, for the weights in (0, 1) that `edge_network` gives each arc."""

    replaces = ("torch_geometric.nn.PDNConv",)
    fixed = False
    smooth = False
    arc_input = "features"
    form_takes_sparse = True
    search_ranges = {"hidden": [4, 8, 16]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        edge_dim: int = 1,
        hidden: int = 16,
        bias: bool = True,
    ) -> None:
        check_sizes(edge_dim=edge_dim, hidden=hidden)
        super().__init__(in_channels, out_channels, bias=bias)
        self.edge_dim, self.hidden = edge_dim, hidden
        self.edge_network = nn.Sequential(
            nn.Linear(edge_dim, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, 1), nn.Sigmoid()
        )

    def reset_parameters(self) -> None:
        super().reset_parameters()
        reset_children(self)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        weight = self.edge_network(features_of(graph, self.edge_dim).to(x.dtype))
        a = one_loop_each(graph, weight[:, 0])
        return normalised(a, a.sum(1))[None]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        arcs = graph.arcs(loops=True, like=x)
        weight = arcs.ordered(self.edge_network(placed(graph, self.edge_dim, x))[:, 0])
        return forms.Weighted(arcs.matrix(weighting.balanced(arcs, weight)))

    def reference(self) -> Reference:
        from torch_geometric.nn import PDNConv

        sizes = self.in_channels, self.out_channels, self.edge_dim, self.hidden
        weights = {"lin.weight": self.weight[:, :, 0], "bias": self.bias}
        weights |= prefixed("mlp", self.edge_network)
        module = PDNConv(*sizes, bias=self.bias is not None)
        return Reference(module, weights, call_with_features(self.edge_dim))

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, add_self_loops=True, normalize=True, aggr="add")
        p, q = one_input(module.lin)
        edge_dim, hidden = one_input(module.mlp[0])
        layer = cls(p, q, edge_dim=edge_dim, hidden=hidden, bias=module.bias is not None, **options)
        layer.edge_network = module.mlp
        return layer
