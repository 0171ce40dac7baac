"""A user's layers, written and tried on a CPU."""

import torch
from torch import nn

from unified import Layer, forms, layers


def own(name):
    """Return the name by which a run knows one of these layers."""
    return f"{__file__}:{name}"


class Mean(Layer):
    """S = D⁻¹(A + I), with an identity that is made without a device."""

    def allocation(self, x, graph):
        a = graph.dense() + torch.eye(graph.num_vertices)
        return (a / a.sum(1, keepdim=True))[None]


class Seeded(Layer):
    """The graph's arcs with random weights, from a generator of the host."""

    def allocation(self, x, graph):
        a = graph.dense()
        return (a * torch.rand(a.shape, generator=torch.Generator().manual_seed(0)))[None]


def _means(graph):
    arcs = graph.arcs(loops=True)
    return arcs.matrix(torch.ones(len(arcs.source)) * arcs.shares(torch.float64))


class MeanWithForm(Mean):
    """The same S on a plain graph. Its form and its operator name no device either."""

    def form(self, x, graph):
        operator = graph.operator(_means, like=x)
        return forms.Weighted(operator.with_values(operator.values * torch.ones(1, 1)))


class RowNormalised(Mean):
    """The same S from the arcs' weights, which are 0 on padding: there it divides 0 by 0."""

    def form(self, x, graph):
        arcs = graph.arcs(loops=True, like=x)
        return forms.Weighted(arcs.matrix(arcs.weight / arcs.at_targets(arcs.sums(arcs.weight))))


class Gated(layers.GCN):
    """GCN with a branch behind a gate that starts at 0."""

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, x, graph):
        y = super().forward(x, graph)
        return y + self.gate * self.branch(y)

    def branch(self, y):
        return y.tanh()


class GatedNorm(Gated):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.norm = nn.BatchNorm1d(out_channels)

    def branch(self, y):
        return self.norm(y)


class TwiceGated(Gated):
    """At its first weights, the mean over all vertices changes no output and no gradient."""

    def branch(self, y):
        return self.gate * (y - y.mean(0))
