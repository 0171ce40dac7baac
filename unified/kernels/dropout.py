"""Dropout with a faster mask. On the CPU, torch's own is much of a step on a sparse graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from unified.kernels import backends, modes, stacks


def _suits_our_kernel(x: Tensor) -> bool:
    return x.is_cpu and x.dtype in (torch.float32, torch.float64)


def _draw_seed(generator: torch.Generator | None = None) -> int:
    """Draw a seed from torch's generator, so that its state still decides every mask."""
    return int(torch.randint(2**62, (), generator=generator, device="cpu"))


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    if not (training and 0 < rate < 1):
        return torch.nn.functional.dropout(x, rate, training)
    if stack := stacks.running():
        return in_stack(stack, x, [rate] * len(stack))
    if not _suits_our_kernel(x) or modes.traced() or modes.transformed():
        return torch.nn.functional.dropout(x, rate, training)
    mask = backends.run("dropout_mask", "auto", "cpu", x.numel(), x.dtype, rate, _draw_seed())
    return x * mask.as_strided(x.shape, torch.empty_like(x).stride())


def in_stack(stack: stacks.Stack, x: Tensor, rates: Sequence[float], ours: bool = True) -> Tensor:
    """Drop out each member of a stack at its own rate, with the mask that it would get alone.

    That is the mask of `dropout` if `ours` is true, and else torch's.
    """
    if not any(rates):
        return x
    members = list(zip(rates, stack.generators, strict=True))

    def with_torchs_masks(x: Tensor) -> Tensor:
        ones, masks = torch.ones_like(x[0]), []
        for rate, generator in members:
            with stacks.drawing_from(generator):
                masks.append(torch.nn.functional.dropout(ones, rate))
        return x * torch.stack(masks)

    def with_our_masks(x: Tensor) -> Tensor:
        # A mask follows the order of a member's numbers in memory.
        order = [0, *sorted(range(1, x.dim()), key=lambda axis: -x.stride()[axis])]
        seeds = [_draw_seed(generator) if rate else 0 for rate, generator in members]
        return _Dropped.apply(x.permute(order), rates, seeds).movedim(list(range(x.dim())), order)

    rule = with_our_masks if ours and _suits_our_kernel(x) else with_torchs_masks
    return modes.beneath_vmap(rule, x)


class _Dropped(torch.autograd.Function):
    """A stack's dropout. The backward pass draws the masks again, which beats reading them."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rates: Sequence[float], seeds: Sequence[int]) -> Tensor:
        ctx.draws = rates, seeds
        rows = stacks.distinct_members(x).flatten(1)
        return backends.run("dropped", "auto", "cpu", rows, rates, seeds).view(x.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Dropped.apply(gradient, *ctx.draws), None, None
