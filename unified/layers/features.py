"""Helpers for the layers that read the arcs' features."""

from __future__ import annotations

import functools

import torch
from torch import Tensor

from unified.forms.base import Signal
from unified.graph import Graph
from unified.graph.spectra import UnsuitableGraph
from unified.pyg.reference import PerSignalCall


def features_of(graph: Graph, size: int) -> Tensor:
    """Return the arcs' features [arcs, size], in float64.

    Where the arcs have none, their weight is their one feature.
    """
    features = graph.features
    if features is None:
        features = graph.weight[:, None]
    if features.shape[1] != size:
        actual = "only weights" if graph.features is None else features.shape[1]
        raise UnsuitableGraph(f"the layer has edge_dim={size}, and the arcs have {actual}")
    return features


def placed(graph: Graph, size: int, like: Signal) -> Tensor:
    """Return the arcs' features in the type and on the device of `like`."""
    return graph.cached(_placed, size, like.dtype, like.device)


def on_entries(graph: Graph, size: int, like: Signal, *, with_ones: bool) -> Tensor:
    """Return the features of each entry of `graph.arcs()`, perhaps followed by a column of 1."""
    return graph.cached(_on_entries, size, with_ones, like.dtype, like.device)


def with_mean_loops(graph: Graph, size: int, like: Signal) -> Tensor:
    """Return the features of each entry of `graph.arcs(loops=True)`.

    A loop's features are the mean over the other arcs into its vertex.
    """
    return graph.cached(_with_mean_loops, size, like.dtype, like.device)


def call_with_features(size: int) -> PerSignalCall:
    """Return a reference's call that passes the arcs' features as `edge_attr`."""
    return PerSignalCall(functools.partial(_keywords, size))


def _keywords(size: int, graph: Graph) -> dict[str, Tensor]:
    return {"edge_attr": features_of(graph, size)}


def _placed(graph: Graph, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return features_of(graph.to(device), size).to(dtype)


def _on_entries(
    graph: Graph, size: int, with_ones: bool, dtype: torch.dtype, device: torch.device
) -> Tensor:
    features = _placed(graph, size, dtype, device)
    if with_ones:
        features = torch.nn.functional.pad(features, (0, 1), value=1)
    return graph.arcs(like=features).ordered(features)


def _with_mean_loops(graph: Graph, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    features = _placed(graph, size, dtype, device)
    arcs = graph.arcs(loops=True, like=features)
    totals = arcs.sums(arcs.ordered(features, features.new_zeros(graph.num_vertices, size)))
    in_degree = (arcs.pattern.rows.starts.diff() - 1).clamp(min=1)
    return arcs.ordered(features, totals / in_degree[:, None])
