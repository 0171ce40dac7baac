"""Ready rows for three layers that are outside the formalism. They train as PyG's modules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from unified import Graph


def _outside(why: str, **search_ranges: Any) -> Callable[[Any], Any]:
    """Declare what keeps a layer out of the formalism, and the ranges of its options."""

    def declare(make: Any) -> Any:
        make.why_outside, make.search_ranges = why, search_ranges
        return make

    return declare


@_outside("a ReLU on each arc", train_eps=[False, True])
def gine(in_channels: int, out_channels: int, *, edge_dim: int = 1, train_eps: bool = False) -> Any:
    """Hu et al., 2020."""
    from torch_geometric.nn import GINEConv

    q = out_channels
    perceptron = nn.Sequential(nn.Linear(in_channels, q), nn.ReLU(), nn.Linear(q, q))
    module = GINEConv(perceptron, train_eps=train_eps, edge_dim=edge_dim)
    module.edge_dim = edge_dim  # it doesn't keep that, and can't go without features
    return module


@_outside("minima, maxima and deviations")
def pna(in_channels: int, out_channels: int, *, graph: Graph, edge_dim: int | None = None) -> Any:
    """Corso et al., 2020. The graph gives the typical degree, by which it scales."""
    from torch_geometric.nn import PNAConv

    degrees = torch.bincount(graph.edge_index[1], minlength=graph.num_vertices)
    aggregators, scalers = (
        ["mean", "min", "max", "std"],
        ["identity", "amplification", "attenuation"],
    )
    # With no arcs the typical degree would be 0, and PyG divides by it.
    histogram = (degrees if graph.num_arcs else degrees + 1).bincount()
    return PNAConv(in_channels, out_channels, aggregators, scalers, histogram, edge_dim)


@_outside("the arcs' features inside each gate and message")
def gatedgcn(in_channels: int, out_channels: int, *, edge_dim: int = 1) -> Any:
    """Bresson and Laurent, 2017, with the arcs' features in its gates and messages, as PyG has it.

    Those features are not updated from layer to layer.
    """
    from torch_geometric.nn import ResGatedGraphConv

    return ResGatedGraphConv(in_channels, out_channels, edge_dim=edge_dim)
