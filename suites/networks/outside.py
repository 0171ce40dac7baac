"""Ready rows for two layers that are outside the formalism. They train as PyG's modules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from unified import Graph


def _outside_formalism(why: str) -> Callable[[Any], Any]:
    """Declare what keeps a layer out of the formalism."""

    def declare(make: Any) -> Any:
        make.why_outside = why
        return make

    return declare


@_outside_formalism("minima, maxima and deviations")
def pna(in_channels: int, out_channels: int, *, graph: Graph, edge_dim: int | None = None) -> Any:
    """Return principal neighbourhood aggregation (Corso et al., 2020).

    The graph gives the typical degree, by which the layer scales its aggregates.
    """
    from torch_geometric.nn import PNAConv

    degrees = torch.bincount(graph.edge_index[1], minlength=graph.num_vertices)
    aggregators = ["mean", "min", "max", "std"]
    scalers = ["identity", "amplification", "attenuation"]
    # With no arcs the typical degree would be 0, and PyG divides by it.
    histogram = (degrees if graph.num_arcs else degrees + 1).bincount()
    return PNAConv(in_channels, out_channels, aggregators, scalers, histogram, edge_dim)


@_outside_formalism("the arcs' features inside each gate and message")
def gatedgcn(in_channels: int, out_channels: int, *, edge_dim: int = 1) -> Any:
    """Return the residual gated graph convolution (Bresson and Laurent, 2017), as PyG has it.

    The arcs' features enter its gates and messages, and are not updated from layer to layer.
    """
    from torch_geometric.nn import ResGatedGraphConv

    return ResGatedGraphConv(in_channels, out_channels, edge_dim=edge_dim)
