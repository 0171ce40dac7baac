"""S is one sparse operator, whose rows each slice scales in its own way."""

from __future__ import annotations

import torch
from torch import Tensor

from unified.forms.base import Signal, VertexMajor, add_bias, mix, on_entries
from unified.graph.sparse import Sparse
from unified.planner import MIX_FIRST, Shapes, Work


class Blended(VertexMajor):
    """S_(h,r) = diag(weights[:, b, h, r]) · M, for head h and basis r. b runs over `batch`.

    Head h writes its own C channels, and the heads share Θ, which is `bases` [C, P, R]. So M is
    applied once, to R · C channels, however many heads there are.
    """

    def __init__(
        self, operator: Sparse, weights: Tensor, bases: Tensor, *, batch: tuple[int, ...] = ()
    ) -> None:
        self.operator = operator
        self.weights = weights
        self.theta = bases
        self.batch = batch
        self.slices = weights.shape[2] * weights.shape[3]

    def work(self, shapes: Shapes) -> dict[str, Work]:
        width = shapes.batch * shapes.q * self.weights.shape[3]
        dense = shapes.sources * width * (shapes.p + self.weights.shape[2]) * shapes.passes
        return {MIX_FIRST: Work(dense, len(self.operator.values) * width * shapes.after)}

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        mixed = mix(x, theta, backend)
        spread = self.operator.times(mixed.flatten(1)[:, None], backend).view(mixed.shape)
        return add_bias(torch.matmul(self.weights, spread).flatten(2), bias)

    def select(self, slices: Tensor) -> Tensor:
        scales = self.weights.flatten(2)[..., slices][self.operator.ends()[0]].permute(1, 2, 0)
        values = (scales * self.operator.values[:, 0]).reshape(*self.batch, len(slices), -1)
        return on_entries(values, self.operator)
