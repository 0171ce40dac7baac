"""A batch norm and the ReLU after it, in training. Apart, they pass over x twice as often."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from unified.kernels.backends import run


def rectified_norm(x: Tensor, norm: nn.BatchNorm1d) -> Tensor:
    """Return relu(norm(x)) for x [rows, channels] on the CPU, and update the running statistics."""
    return _RectifiedNorm.apply(x, norm.weight, norm.bias, norm)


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
