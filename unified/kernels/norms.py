"""A batch norm and the ReLU after it, in training. Apart, they pass over x twice as often."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from unified.kernels import modes
from unified.kernels.backends import run


def rectified_norm(x: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """Return relu(norm(x)) for x [rows, channels] on the CPU, and update the running statistics."""
    return _RectifiedNorm.apply(x, norm.weight, norm.bias, norm)


def rectified_norm_in_stack(x: Tensor, norm: nn.BatchNorm1d, rows: Tensor) -> Tensor:
    """Return `rectified_norm` for each member of the running stack, by its own statistics.

    Only a member's first `rows` rows count, which are at least two. The others become 0.
    """
    running = norm.running_mean, norm.running_var, norm.num_batches_tracked
    return modes.beneath_vmap(
        lambda *stacked: _StackedNorm.apply(*stacked, norm),
        x,
        norm.weight,
        norm.bias,
        rows,
        *running,
    )


class _StackedNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, rows: Tensor, *rest: Any
    ) -> Tensor:
        *running, norm = rest
        x, rows = x.contiguous(), rows.contiguous()
        arguments = x, rows, weight, bias, norm.eps, *running, norm.momentum
        y, moments = run("stacked_normalised", "auto", "cpu", *arguments)
        ctx.save_for_backward(x, rows, weight, bias, moments)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        arguments = gradient.contiguous(), *ctx.saved_tensors
        return *run("stacked_norm_gradient", "auto", "cpu", *arguments), *[None] * 5


class _RectifiedNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        running = norm.running_mean, norm.running_var, norm.num_batches_tracked, norm.momentum
        y, moments = run(
            "normalised", "auto", "cpu", x.contiguous(), weight, bias, norm.eps, *running
        )
        ctx.save_for_backward(x, weight, bias, moments)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        x, weight, bias, moments = ctx.saved_tensors
        arguments = gradient.contiguous(), x.contiguous(), weight, bias, moments
        return *run("norm_gradient", "auto", "cpu", *arguments), None
