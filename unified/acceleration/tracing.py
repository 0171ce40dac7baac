"""Reading the S of each aggregation out of a module's own run."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from unified.acceleration.context import Context
from unified.acceleration.expressions import Aggregation, Expression, Rectified, Share
from unified.acceleration.views import view_of
from unified.acceleration.wiring import SOURCE, TARGET


def trace(module: nn.Module, *inputs: Any, **options: Any) -> list[Tensor]:
    """Call a PyG module once, and return the S of each aggregation that can be fused, in order.

    Each S is a sparse COO tensor [K, J, I], with a slice for each head of each tensor that is
    summed. It includes constant factors and a mean's division. A message's part from x_i lies on
    the diagonal, and is left out where sources and targets differ in number.

    >>> from torch_geometric.nn import SAGEConv
    >>> edge_index = torch.tensor([[0, 1, 2], [2, 2, 0]])
    >>> [s] = trace(SAGEConv(4, 8), torch.randn(3, 4), edge_index)
    >>> s.to_dense().tolist()
    [[[0.0, 0.0, 1.0], [0.0, 0.0, 0.0], [0.5, 0.5, 0.0]]]
    """
    allocations = []

    def record(expression: Expression, aggregation: Aggregation, vertices: dict[str, int]) -> None:
        assert not isinstance(expression, Rectified)
        sources = vertices.get(SOURCE, aggregation.targets)
        shares = [
            share
            for share in expression.shares(aggregation.wiring)
            if share.end == SOURCE or sources == aggregation.targets
        ]
        if shares:
            allocations.append(_allocation(shares, aggregation, sources))

    with torch.no_grad():
        view_of(module, Context(on_sum=record))(*inputs, **options)
    return allocations


def _allocation(shares: list[Share], aggregation: Aggregation, sources: int) -> Tensor:
    """Return S for the shares of a message. Those of one signal go into the same slices."""
    wiring, targets, mean = aggregation
    target = wiring.index[TARGET]
    first_slices: dict[Any, int] = {}
    slices, places, values = 0, [], []
    for end, signal, coefficients, theta in shares:
        heads = coefficients.shape[1]
        key = signal.data_ptr(), signal.shape, signal.stride(), heads, theta
        if key not in first_slices:
            first_slices[key], slices = slices, slices + heads
        k = torch.arange(heads, device=target.device) + first_slices[key]
        grids = torch.broadcast_tensors(k, target[:, None], wiring.index[end][:, None])
        places.append(torch.stack(grids).flatten(1))
        if mean:
            coefficients = coefficients / wiring.degrees(TARGET, targets)[target, None]
        values.append(coefficients.expand(wiring.count, heads).flatten())
    indices, shape = torch.cat(places, 1), (slices, targets, sources)
    s = torch.sparse_coo_tensor(indices, torch.cat(values), shape, check_invariants=False)
    return s.coalesce()
