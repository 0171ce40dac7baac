"""What the layers of one accelerated model share, and which graphs are worth deferring."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from unified.acceleration.expressions import Aggregation, Expression
from unified.acceleration.recent import Recent

# On fewer arcs a promise costs more than it saves, by type of device. No other type has kernels.
FEWEST_ARCS = {"cpu": 4096, "cuda": 1 << 17}


@dataclass
class Context:
    """What the layers of one model share.

    `reasons` says what was left to PyG, by the id of each layer that has been called. `on_sum` is
    told of each fused aggregation, and makes a graph of any size worth deferring.
    """

    graphs: Recent = field(default_factory=lambda: Recent(6, most=32, budget=128 << 20))
    reasons: dict[int, str] = field(default_factory=dict)
    has_fused: bool = False
    on_sum: Callable[[Expression, Aggregation, dict[str, int]], None] | None = None

    def is_small(self, edge_index: Tensor) -> bool:
        fewest = 2 if self.on_sum else FEWEST_ARCS.get(edge_index.device.type, 0)
        return edge_index.shape[1] < fewest


def is_edge_index(value: Any) -> bool:
    if not isinstance(value, Tensor) or value.dtype != torch.int64:
        return False
    return value.layout == torch.strided and value.dim() == 2 and value.shape[0] == 2
