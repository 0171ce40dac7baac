"""A user's file of modules that have no S."""

import torch
from torch import nn
from torch_geometric.nn import GINConv, MessagePassing


class Blend(MessagePassing):
    def __init__(self, in_channels, out_channels, eps=0.0, dropout=0.0):
        super().__init__(aggr="mean")
        self.eps, self.dropout, self.linear = eps, dropout, nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        x = self.linear(x)
        return (1 + self.eps) * x + self.propagate(edge_index, x=x)


class Gated(MessagePassing):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        x = self.linear(x)
        gate = self.edge_updater(edge_index, x=x)
        return self.propagate(edge_index, x=x, gate=gate)

    def edge_update(self, x_i, x_j):
        return (x_i * x_j).sigmoid()

    def message(self, x_j, gate):
        return gate * x_j


def gin(in_channels, out_channels, eps=0.0):
    inner = nn.Linear(in_channels, out_channels), nn.ReLU(), nn.Linear(out_channels, out_channels)
    return GINConv(nn.Sequential(*inner), eps)


class Linear(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels)


class NoGraph(Linear):
    def forward(self, x):
        return self.linear(x)


class NeedsPositions(Linear):
    def forward(self, x, edge_index, pos):
        return self.linear(x)


class Pair(Linear):
    def forward(self, x, edge_index):
        return self.linear(x), edge_index


class TooWide(Linear):
    def forward(self, x, edge_index):
        return torch.cat([self.linear(x)] * 2, -1)


class OneSize(nn.Module):
    def __init__(self, channels):
        super().__init__()

    def forward(self, x, edge_index):
        return x


class OnEachArc(MessagePassing):
    def __init__(self, in_channels, out_channels, graph):
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels)
        self.weights = nn.Parameter(torch.ones(graph.num_arcs, 1))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x, edge_index):
        self.calls += 1
        return self.propagate(edge_index, x=self.linear(x)) + self.calls.item()

    def message(self, x_j):
        return self.weights * x_j


class ByDegree(MessagePassing):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        degrees = edge_index[1].bincount(minlength=len(x))
        return self.propagate(edge_index, x=self.linear(x)) / degrees[:, None]
