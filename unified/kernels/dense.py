"""The dense product: torch's own, except on the CPU where there is a faster way to call it.

Large results go on huge pages. And MKL, which is behind `torch.mm`, leaves AVX-512 unused on
AMD's processors, so there a float32 product runs about twice as fast through torch's oneDNN.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from unified.kernels import modes, pages

# oneDNN repays its set-up from this many multiply-adds, if no side is shorter than this.
ONEDNN_WORK, ONEDNN_SIDE = 1 << 23, 32
# It copies a transposed left factor, which takes this many columns on the right to repay.
ONEDNN_COPY = 256


def affine(x: Tensor, matrix: Tensor, add: Tensor | None = None, add_scale: float = 1.0) -> Tensor:
    """Return x · matrix + add_scale · add.

    x is [rows, P], the matrix is [P, Q], and add is [rows, Q] or [Q].
    """
    if x.is_cpu and not modes.traced():
        large = x.shape[0] * max(matrix.shape) * x.element_size() >= pages.LARGE
        if (large or _suits_onednn(x, matrix)) and not modes.transformed(x, matrix):
            return _Affine.apply(x, matrix, add, add_scale)
    return x @ matrix if add is None else torch.addmm(add, x, matrix, beta=add_scale)


@functools.cache
def _mkl_is_slow() -> bool:
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
    )


def _suits_onednn(x: Tensor, matrix: Tensor) -> bool:
    (rows, p), q = x.shape, matrix.shape[1]
    return (
        rows * p * q >= ONEDNN_WORK
        and min(rows, p, q) >= ONEDNN_SIDE
        and x.dtype == torch.float32
        and (x.is_contiguous() or q >= ONEDNN_COPY)
        and (matrix.is_contiguous() or matrix.T.is_contiguous())
        # oneDNN allocates the result itself, so we can't ask for huge pages for it.
        and (pages.BY_DEFAULT or 4 * rows * q < pages.LARGE)
        and bool(torch.backends.mkldnn.enabled)
        and _mkl_is_slow()
    )


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, add: Tensor | None, scale: float) -> Tensor:
        ctx.save_for_backward(x, matrix)
        ctx.add_shape = None if add is None else add.shape
        ctx.scale = scale
        if _suits_onednn(x, matrix):
            bias = add * scale if add is not None and add.dim() == 1 else None
            out = torch.ops.mkldnn._linear_pointwise(x, matrix.T, bias, "none", [], "")
            return out if add is None or bias is not None else out.add_(add, alpha=scale)
        out = pages.empty(x, len(x), matrix.shape[1])
        if add is None:
            return torch.mm(x, matrix, out=out)
        return torch.addmm(add, x, matrix, beta=scale, out=out)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, matrix = ctx.saved_tensors
        grad_x = affine(gradient, matrix.T) if ctx.needs_input_grad[0] else None
        grad_matrix = None
        if ctx.needs_input_grad[1]:
            # The gradient gets the matrix's own layout, or autograd would transpose it.
            by_rows = matrix.is_contiguous()
            grad_matrix = affine(x.T, gradient) if by_rows else affine(gradient.T, x).T
        grad_add = gradient.sum_to_size(ctx.add_shape) if ctx.needs_input_grad[2] else None
        if grad_add is not None and ctx.scale != 1.0:
            grad_add = grad_add * ctx.scale
        return grad_x, grad_matrix, grad_add, None
