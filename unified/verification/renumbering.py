"""Checking that a layer's output follows its vertices when they are given other numbers."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from unified.graph import Graph

# This is relative to the output, and far above the rounding of an S that a user makes in float32.
TOLERANCE = 1e-4
WARNING = (
    "warning: it is not equivariant: renumbering the vertices changes its output, so its results "
    "depend on the order of the data"
)


def equivariance_error(apply: Callable[[Tensor, Graph], Tensor], x: Tensor, graph: Graph) -> float:
    """Return the output's relative change under a renumbering, which is 0 if it is equivariant."""
    order = torch.randperm(graph.num_vertices, generator=torch.Generator().manual_seed(0))
    y, moved = apply(x, graph)[..., order, :], apply(x[..., order, :], graph.subgraph(order))
    return float((y - moved).abs().max() / (y.abs().max() or 1.0))
