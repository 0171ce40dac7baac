"""S is held whole: for a layer that names no form, and whose S changes or is mostly full."""

from __future__ import annotations

import torch
from torch import Tensor

from unified.forms.base import Signal, VertexMajor, add_bias, densify, mix
from unified.planner import MIX_FIRST, PROPAGATE_FIRST, Shapes, Work


class Dense(VertexMajor):
    """S is one dense tensor: [K, J, I], or [..., K, J, I] with the batch axes of x."""

    sparse = False

    def __init__(self, allocation: Tensor) -> None:
        self.allocation, self.slices = allocation, allocation.shape[-3]

    def work(self, shapes: Shapes) -> dict[str, Work]:
        rows = shapes.batch * shapes.sources * self.slices
        p, q = shapes.p, shapes.q
        mixing = rows * p * q * shapes.passes
        spread = rows * self.allocation.shape[-2]
        return {
            PROPAGATE_FIRST: Work(mixing + spread * p * shapes.before, moved=rows * p),
            MIX_FIRST: Work(mixing + spread * q * shapes.after, moved=rows * q),
        }

    def contract(
        self, theta: Tensor, x: Signal, bias: Tensor | None, order: str, backend: str
    ) -> Tensor:
        s, axes = self.allocation, "kji"
        if s.dim() > 3:
            s, axes = s.flatten(0, -4), "bkji"
        if order == PROPAGATE_FIRST:
            spread = torch.einsum(f"{axes},ibp->jbkp", s, densify(x))
            return add_bias(torch.einsum("jbkp,qpk->jbq", spread, theta), bias)
        # Summing over k afterwards spares a transposed copy of S.
        mixed = torch.einsum(f"{axes},ibkq->kjbq", s, mix(x, theta, backend))
        return add_bias(mixed.sum(0), bias)

    def select(self, slices: Tensor) -> Tensor:
        return self.allocation.index_select(-3, slices).to_sparse()
