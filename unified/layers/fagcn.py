"""FAGCN (Bo et al., 2021)."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from unified import forms
from unified.block import Block, Route
from unified.forms.base import project, vertex_major
from unified.graph import Graph, weighting
from unified.graph.pattern import Arcs
from unified.kernels.dense import affine
from unified.layers.attention import check_rates
from unified.layers.definitions import normalised
from unified.pyg.reference import PerSignalCall, Reference, joined


class FAGCN(Block):
    """S[j, i] = G[j, i] · tanh(a·x_i + b·x_j), where G is GCN's S, and y = Θ·(S·x + εx₀).

    S may be negative, and `dropout` acts on it. Weights are ignored. a and b are the rows of
    `probes`. The paper's Θ is the identity. Here it is a linear map.
    """

    fixed = False
    in_the_middle = False
    reads_start = True
    form_takes_sparse = True
    is_linear = False
    search_ranges = {"eps": "0.1..1.0"}

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        eps: float = 0.3,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        check_rates(dropout=dropout)
        super().__init__(in_channels, out_channels, bias=bias)
        self.eps, self.dropout = float(eps), dropout
        self.probes = nn.Linear(in_channels, 2, bias=False)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        a = graph.dense(weighted=False).fill_diagonal_(1)
        source, target = self.probes(x).unbind(-1)
        signs = (source[..., None, :] + target[..., :, None]).tanh()
        return (normalised(a, a.sum(1)) * signs)[..., None, :, :]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        arcs = graph._shape.arcs(loops=True, like=x)
        scores = project(vertex_major(x), self.probes.weight.T, self.backend)
        signs = arcs.dropout(arc_gates(arcs, *scores.unbind(2)), self.dropout, self.training)
        values = signs * graph._shape.cached(_gcn_values, x.dtype, x.device)
        return forms.Weighted(arcs.matrix(values), batch=tuple(x.shape[:-2]), slices=1)

    def compose(self, route: Route, x: Tensor, start: Tensor) -> Tensor:
        y = route.step(x, self.bias)
        matrix = self.eps * self.weight[:, :, 0].T
        return affine(start.flatten(0, -2), matrix, y.flatten(0, -2)).view(y.shape)

    def reference(self) -> Reference:
        from torch_geometric.nn import FAConv

        module = FAConv(self.in_channels, self.eps, self.dropout)
        probes = self.probes.weight
        weights = {"att_l.weight": probes[:1], "att_r.weight": probes[1:]}
        inner = Reference(module, {**weights}, PerSignalCall(twice=True))
        return joined(inner, after=self.weight[:, :, 0], bias=self.bias)


def arc_gates(arcs: Arcs, source: Tensor, target: Tensor) -> Tensor:
    """Return tanh(source[i] + target[j]) on each arc i → j."""
    return (arcs.at_sources(source) + arcs.at_targets(target)).tanh()


def _gcn_values(graph: Graph, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return G on each arc and loop, with the weights ignored."""
    return weighting.normalised_counts(graph.to(device)).values.to(dtype)
