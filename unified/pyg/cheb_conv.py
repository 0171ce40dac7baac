"""PyG's `ChebConv` with a λ of its own. Only `to_pyg` imports this, because PyG is slow to load."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch_geometric.nn import ChebConv

from unified.graph import Graph
from unified.layers.chebnet import bound_of


class ScaledChebConv(ChebConv):
    """A `ChebConv` that uses this `lambda_max`, a number or "exact", where a call gives none."""

    def __init__(self, *arguments: Any, lambda_max: float | str, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.lambda_max = lambda_max

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        batch: Tensor | None = None,
        lambda_max: Any = None,
    ) -> Tensor:
        if lambda_max is None and self.lambda_max == "exact":
            graph = Graph(edge_index, x.shape[-2], edge_weight, parts=batch, merge=False)
            bound = bound_of(graph, self.normalization, "exact")
            lambda_max = bound.to(x) if isinstance(bound, Tensor) else bound
        elif lambda_max is None:
            lambda_max = self.lambda_max
        return super().forward(x, edge_index, edge_weight, batch, lambda_max)
