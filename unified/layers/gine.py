"""GIN with features on the arcs (Hu et al., 2020)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from unified import forms
from unified.block import Route
from unified.forms.base import Signal
from unified.graph import Graph
from unified.layer import Layer, check_sizes
from unified.layers.definitions import spread
from unified.layers.features import call_with_features, features_of, on_entries
from unified.layers.gin import GIN
from unified.pyg.reference import Reference, one_input, prefixed


class GINE(GIN):
    """y_j = perceptron((1 + ε)x_j + Σ_i ReLU(x_i + m_ji)), where m is `edge_map` of the features.

    So S_p = A ⊙ [x_i + m_ji > 0]_p + (1 + ε)I for each input channel p, and slice p reads channel p
    alone. An open arc adds its m as well, which is a bias on that arc. The perceptron and ε are
    GIN's. With `edge_dim=None` there is no map, and the features are as wide as x.
    """

    replaces = ("torch_geometric.nn.GINEConv",)
    arc_input = "features"
    in_the_middle = True
    is_linear = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        edge_dim: int | None = 1,
        hidden_channels: int | None = None,
        eps: float = 0.0,
        train_eps: bool = False,
        bias: bool = True,
    ) -> None:
        if edge_dim is not None:
            check_sizes(edge_dim=edge_dim)
        super().__init__(
            in_channels,
            out_channels,
            hidden_channels=hidden_channels,
            eps=eps,
            train_eps=train_eps,
            bias=bias,
        )
        self.fixed, self.slices = False, in_channels
        self.edge_dim = edge_dim or in_channels
        self.edge_map = None if edge_dim is None else nn.Linear(edge_dim, in_channels)
        # This is the bound of `nn.Linear`, 1/√p, from which the published networks start.
        self._glorot(3 * in_channels, 3 * in_channels)

    @property
    def theta(self) -> Tensor:
        return self.weight[:, :, 0].diag_embed()

    def _arc_terms(self, x: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """Return m [arcs, P], and the gates [..., arcs, P] as 0 or 1."""
        m = features_of(graph, self.edge_dim).to(x.dtype)
        if self.edge_map is not None:
            m = self.edge_map(m)
        return m, (x[..., graph.edge_index[0], :] + m > 0).to(x.dtype)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        _, gates = self._arc_terms(x, graph)
        eye = torch.eye(graph.num_vertices, dtype=x.dtype, device=x.device)
        return spread(graph.edge_index, gates, len(eye)) + (1 + self.eps) * eye

    def _by_definition(self, x: Signal, graph: Graph | None) -> Tensor:
        x, s = x.to_dense(), self.materialize(x, graph)
        graph = self._graph_of_call(x, graph).to(x.device)
        assert graph is not None
        m, gates = self._arc_terms(x, graph)
        arc_biases = spread(graph.edge_index, gates * m, graph.num_vertices).sum(-1).mT

        def step(h: Tensor, bias: Tensor | None) -> Tensor:
            sums = torch.einsum("...pji,...ip->...jp", s, h) + arc_biases
            return linear(sums, self.weight[:, :, 0], bias)

        return self.compose(Route(step, lambda layer, h: layer._by_definition(h, graph)), x, x)

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        projection = None
        if self.edge_map is not None:  # its bias is the map of one more feature, which is 1
            projection = torch.cat([self.edge_map.weight.T, self.edge_map.bias[None]])
        features = on_entries(graph, self.edge_dim, x, with_ones=projection is not None)
        pattern, root = graph.arcs(like=x).pattern, 1 + self.eps
        return forms.Rectified(pattern, x, features, self.weight, root=root, projection=projection)

    def reference(self) -> Reference:
        from torch_geometric.nn import GINEConv

        network, weights = self._perceptron_in_pyg()
        edge_dim = None
        if self.edge_map is not None:
            edge_dim = self.edge_dim
            weights |= prefixed("lin", self.edge_map)
        module = GINEConv(network, self._initial_eps, self.train_eps, edge_dim)
        return Reference(module, weights, call_with_features(self.edge_dim))

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        edge_dim = None if module.lin is None else one_input(module.lin)[0]
        return super().like(module, edge_dim=edge_dim, **options)
