"""Whether a layer's output follows its vertices when they are given other numbers."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from unified.graph import Graph

# Relative to the output. It is far above float32's rounding, in which a user's S may be made.
TOLERANCE = 1e-4
WARNING = (
    "warning: it is not equivariant: renumbering the vertices changes its output, so its results "
    "depend on the order of the data"
)


def departure(apply: Callable[[Tensor, Graph], Tensor], x: Tensor, graph: Graph) -> float:
    """The largest change of an output, relative to the largest; 0 if it is equivariant."""
    order = torch.randperm(graph.num_vertices, generator=torch.Generator().manual_seed(0))
    y, moved = apply(x, graph)[..., order, :], apply(x[..., order, :], graph.subgraph(order))
    return float((y - moved).abs().max() / (y.abs().max() or 1.0))
