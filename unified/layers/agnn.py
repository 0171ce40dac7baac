"""AGNN (Thekumparampil et al., 2018)."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from unified import forms
from unified.forms.base import Signal, densify, vertex_major
from unified.graph import Graph
from unified.graph.pattern import Arcs
from unified.layers.attention import Attention
from unified.layers.definitions import masked_softmax
from unified.pyg.reference import PerSignalCall, Reference, joined


class AGNN(Attention):
    """S[j, i] = softmax_i β·cos(x_j, x_i), one slice. β is `sharpness`, and starts at 1.

    i runs over j's in-neighbours and j itself; weights are ignored. The paper's Θ is the
    identity. Here it is a linear map.
    """

    smooth = True
    in_the_middle = True
    blurs = True
    is_linear = False

    def __init__(self, in_channels: int, out_channels: int, *, bias: bool = True) -> None:
        super().__init__(
            in_channels,
            out_channels,
            heads=1,
            concat=False,
            dropout=0,
            negative_slope=0,
            bias=bias,
        )
        self.sharpness = nn.Parameter(torch.ones(1))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.ones_(self.sharpness)

    def allocation(self, x: Tensor, graph: Graph) -> Tensor:
        unit = normalize(x, dim=-1)
        return masked_softmax(self.sharpness * unit @ unit.mT, graph)[..., None, :, :]

    def form(self, x: Tensor, graph: Graph) -> forms.Form:
        arcs = graph.arcs(loops=True, like=x)
        return self._weighted(arcs, coefficients(arcs, x, self.sharpness, self.backend), x)

    def reference(self) -> Reference:
        from torch_geometric.nn import AGNNConv

        inner = Reference(AGNNConv(), {"beta": self.sharpness}, PerSignalCall())
        return joined(inner, after=self.weight[0], bias=self.bias)


def coefficients(arcs: Arcs, x: Signal, sharpness: Tensor, backend: str) -> Tensor:
    """Return the attention on each arc, for each signal of the batch."""
    # The lengths are divided out on the arcs, which spares a copy of x. The floor is torch's.
    signal = densify(vertex_major(x))
    inverse_length = signal.norm(dim=2).clamp(min=1e-12).reciprocal()
    scores = arcs.pattern.dots(signal, signal, backend) * arcs.at_sources(inverse_length)
    return arcs.pattern.softmax(scores * arcs.at_targets(sharpness * inverse_length), backend)
