"""MoNet (Monti et al., 2017)."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from unified import forms
from unified.graph import Graph
from unified.layer import Layer, check_sizes
from unified.layers.definitions import inverse, spread, with_root
from unified.layers.features import call_with_features, features_of, placed
from unified.pyg.reference import Reference, one_input, require

# PyG adds this to each variance.
FLOOR = 1e-15


class MoNet(Layer):
    """S_k[j, i] = exp(−½ ‖(e − μ_k) / σ_k‖²) / d_j for each of the `kernels`, and then I.

    e is the arc's features, and d_j counts the arcs into j. μ and σ are learned, and start at
    random in [0, 1] and at 1.
    """

    replaces = ("torch_geometric.nn.GMMConv",)
    fixed = False
    arc_input = "features"
    form_takes_sparse = True
    search_ranges = {"kernels": [2, 3, 5]}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        edge_dim: int = 1,
        kernels: int = 3,
        bias: bool = True,
    ) -> None:
        check_sizes(edge_dim=edge_dim, kernels=kernels)
        super().__init__(in_channels, out_channels, slices=kernels + 1, bias=bias)
        self.edge_dim = edge_dim
        self.weight = nn.Parameter(torch.empty(in_channels, kernels + 1, out_channels))
        self.mu = nn.Parameter(torch.empty(kernels, edge_dim))
        self.sigma = nn.Parameter(torch.empty(kernels, edge_dim))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.uniform_(self.mu)
        nn.init.ones_(self.sigma)

    @property
    def theta(self) -> Tensor:
        return self.weight.permute(2, 0, 1)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        offsets = features_of(graph, self.edge_dim)[:, None] - self.mu
        gaussians = (-offsets.square() / (2 * (self.sigma.square() + FLOOR))).exp().prod(2)
        degree = graph.dense(weighted=False).sum(1, keepdim=True)
        return with_root(inverse(degree) * spread(graph.edge_index, gaussians, graph.num_vertices))

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        arcs = graph.arcs(like=x)
        offsets = arcs.ordered(placed(graph, self.edge_dim, x))[:, None] - self.mu
        gaussians = (offsets.square() * (-0.5 / (self.sigma.square() + FLOOR))).sum(2).exp()
        values = gaussians * arcs.shares(x.dtype)[:, None]
        return forms.Sum(forms.Weighted(arcs.matrix(values)), root=True)

    def reference(self) -> Reference:
        from torch_geometric.nn import GMMConv

        sizes = self.in_channels, self.out_channels, self.edge_dim, self.slices - 1
        weights = {
            "g": self.weight[:, :-1].flatten(1),
            "root.weight": self.weight[:, -1].T,
            "mu": self.mu,
            "sigma": self.sigma,
            "bias": self.bias,
        }
        module = GMMConv(*sizes, bias=self.bias is not None)
        return Reference(module, weights, call_with_features(self.edge_dim))

    @classmethod
    def like(cls, module: Any, **options: Any) -> Layer:
        require(module, separate_gaussians=False, root_weight=True, aggr="mean")
        p, q = one_input(module.root)
        if len(module.g) != p:
            raise ValueError("two different in_channels (a bipartite layer) are not supported")
        return cls(
            p,
            q,
            edge_dim=module.dim,
            kernels=module.kernel_size,
            bias=module.bias is not None,
            **options,
        )
