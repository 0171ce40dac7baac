"""Dropout. On the CPU, drawing torch's own mask is much of a training step on a sparse graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from unified.kernels import backends, modes, stacks


def _on_our_kernel(x: Tensor) -> bool:
    return x.is_cpu and x.dtype in (torch.float32, torch.float64)


def _seed(generator: torch.Generator | None = None) -> int:
    """It is torch's, so that a generator's state still decides every mask."""
    return int(torch.randint(2**62, (), generator=generator, device="cpu"))


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    if training and 0 < rate < 1 and (stack := stacks.running()):
        return in_stack(stack, x, [rate] * len(stack))
    if (
        not (training and 0 < rate < 1 and _on_our_kernel(x))
        or modes.traced()
        or modes.transformed()
    ):
        return torch.nn.functional.dropout(x, rate, training)
    mask = backends.run("dropout_mask", "auto", "cpu", x.numel(), x.dtype, rate, _seed())
    return x * mask.as_strided(x.shape, torch.empty_like(x).stride())


def in_stack(stack: stacks.Stack, x: Tensor, rates: Sequence[float], ours: bool = True) -> Tensor:
    """Each member gets the mask that it would alone: `dropout`'s if `ours`, and else torch's."""
    if not any(rates):
        return x
    members = list(zip(rates, stack.generators, strict=True))

    def on_torch(x: Tensor) -> Tensor:
        ones, masks = torch.ones_like(x[0]), []
        for rate, generator in members:
            with stacks.drawing_from(generator):
                masks.append(torch.nn.functional.dropout(ones, rate))
        return x * torch.stack(masks)

    def on_ours(x: Tensor) -> Tensor:
        # A mask follows the order of a member's numbers in memory.
        order = [0, *sorted(range(1, x.dim()), key=lambda axis: -x.stride()[axis])]
        seeds = [_seed(generator) if rate else 0 for rate, generator in members]
        return _Dropped.apply(x.permute(order), rates, seeds).movedim(list(range(x.dim())), order)

    return modes.beneath_vmap(on_ours if ours and _on_our_kernel(x) else on_torch, x)


class TorchsInStack(TorchFunctionMode):
    """Under it, a layer in a stack may call torch's own dropout too."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.nn.functional.dropout and (stack := stacks.running()):
            (x,), rate = args, kwargs["p"] * kwargs["training"]
            y = in_stack(stack, x, [rate] * len(stack), ours=False)
            return x.copy_(y) if kwargs["inplace"] else y
        return function(*args, **(kwargs or {}))


class _Dropped(torch.autograd.Function):
    """The masks are drawn again on the way back, which costs less than reading them."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rates: Sequence[float], seeds: Sequence[int]) -> Tensor:
        ctx.draws = rates, seeds
        rows = x.contiguous() if x.stride(0) else x[:1].contiguous()
        return backends.run("dropped", "auto", "cpu", rows.flatten(1), rates, seeds).view(x.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Dropped.apply(gradient, *ctx.draws), None, None
