"""The dense product that mixes channels, writing large CPU results to huge pages."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from unified.kernels import pages


def affine(x: Tensor, matrix: Tensor, add: Tensor | None = None, add_scale: float = 1.0) -> Tensor:
    """x · matrix + add_scale · add, for x [rows, P], matrix [P, Q] and add [rows, Q] or [Q]."""
    large = x.shape[0] * max(matrix.shape) * x.element_size() >= pages.LARGE
    if large and x.is_cpu and not torch.compiler.is_compiling():
        return _Affine.apply(x, matrix, add, add_scale)
    return x @ matrix if add is None else torch.addmm(add, x, matrix, beta=add_scale)


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, add: Tensor | None, scale: float) -> Tensor:
        ctx.save_for_backward(x, matrix)
        ctx.add_shape, ctx.scale = None if add is None else add.shape, scale
        out = pages.empty(x, len(x), matrix.shape[1])
        if add is None:
            return torch.mm(x, matrix, out=out)
        return torch.addmm(add, x, matrix, beta=scale, out=out)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, matrix = ctx.saved_tensors
        of_x = affine(gradient, matrix.T) if ctx.needs_input_grad[0] else None
        of_matrix = x.T @ gradient if ctx.needs_input_grad[1] else None
        of_add = gradient.sum_to_size(ctx.add_shape) if ctx.needs_input_grad[2] else None
        if of_add is not None and ctx.scale != 1.0:
            of_add = of_add * ctx.scale
        return of_x, of_matrix, of_add, None
