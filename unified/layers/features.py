"""What the layers that read the arcs' features share."""

from __future__ import annotations

import functools

import torch
from torch import Tensor

from unified.forms.base import Signal
from unified.graph import Graph
from unified.graph.spectra import UnsuitableGraph
from unified.pyg.reference import Each


def features_of(graph: Graph, size: int) -> Tensor:
    """[arcs, size], in float64. Where the arcs have none, their weight is their one feature."""
    given = graph.features
    if (1 if given is None else given.shape[1]) != size:
        found = "only weights" if given is None else given.shape[1]
        raise UnsuitableGraph(f"the layer has edge_dim={size}, and the arcs have {found}")
    return graph.weight[:, None] if given is None else given


def placed(graph: Graph, size: int, like: Signal) -> Tensor:
    """The same, in the type and place of `like`."""
    return graph.cached(_placed, size, like.dtype, like.device)


def with_mean_loops(graph: Graph, size: int, like: Signal) -> Tensor:
    """For each entry of `graph.arcs(loops=True)`. A loop's are the mean of the others'."""
    return graph.cached(_with_mean_loops, size, like.dtype, like.device)


def call_with_features(size: int) -> Each:
    return Each(functools.partial(_keywords, size))


def _keywords(size: int, graph: Graph) -> dict[str, Tensor]:
    return {"edge_attr": features_of(graph, size)}


def _placed(graph: Graph, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return features_of(graph.to(device), size).to(dtype)


def _with_mean_loops(graph: Graph, size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    arcs = graph.arcs(loops=True, like=(features := _placed(graph, size, dtype, device)))
    totals = arcs.sums(arcs.ordered(features, features.new_zeros(graph.num_vertices, size)))
    others = (arcs.pattern.rows.starts.diff() - 1).clamp(min=1)
    return arcs.ordered(features, totals / others[:, None])
