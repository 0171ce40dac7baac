"""Running several networks as one, by `torch.vmap` over their parameters, on the usual kernels.

The members of a stack lie one after another in memory, which keeps each one's numbers together in
the cache. On one graph they share a product's index. For any other kernel, and where each has its
own batch of graphs, they are one signal on a block-diagonal pattern. Each member draws from its own
generator.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from unified.kernels import modes, ops
from unified.kernels.backends import run
from unified.kernels.rows import Rows

_running: contextvars.ContextVar[Stack | None] = contextvars.ContextVar("stack", default=None)


def running() -> Stack | None:
    """Return the stack whose `map` the caller runs in, if there is one."""
    return _running.get() if modes.transformed() else None


class Stack:
    """A group of networks that run as one. It has a member for each random generator."""

    def __init__(self, generators: Sequence[torch.Generator]) -> None:
        self.generators = list(generators)
        self._repeated = WeakIdKeyDictionary()

    def __len__(self) -> int:
        return len(self.generators)

    def map(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Apply a function to every member, by `torch.vmap` over each argument's first axis."""
        token = _running.set(self)
        try:
            return torch.vmap(function)(*arguments)
        finally:
            _running.reset(token)

    def repeated(self, rows: Rows, columns: Rows) -> tuple[Rows, Rows]:
        """Return the block-diagonal pattern with a block for each member, and its transpose."""
        if rows.starts not in self._repeated:
            if len(self) * max(rows.count, columns.count, len(rows.index)) >= 2**31:
                raise MemoryError("the stack has more entries than 32 bits can number")
            self._repeated[rows.starts] = (
                Rows(*map(modes.whole_batch, rows)).repeated(len(self), columns.count),
                Rows(*map(modes.whole_batch, columns)).repeated(len(self), rows.count),
            )
        return self._repeated[rows.starts]


def distinct_members(tensor: Tensor) -> Tensor:
    """Return the members contiguous in memory, or only the first if all share their memory."""
    return (tensor if tensor.stride(0) else tensor[:1]).contiguous()


def _packed(tensor: Tensor) -> Tensor:
    """Make each member contiguous. Members that share their memory go on sharing it."""
    return distinct_members(tensor).expand_as(tensor)


class _Products(torch.autograd.Function):
    """Each member's `ops.product`, for values [members, entries, H] and x [members, I, H, C]."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, x: Tensor, add: Tensor | None, *rest: Any) -> Tensor:
        ctx.stack, ctx.rows, ctx.columns, ctx.scale, ctx.add_scale, ctx.backend = rest
        ctx.add_shape = None if add is None else add.shape
        needs_x = values.requires_grad
        values, x = _packed(values), _packed(x)
        add = None if add is None else _packed(add)
        ctx.save_for_backward(values, x if needs_x else None)
        arguments = ctx.rows, values, x, add, ctx.scale, ctx.add_scale, False
        return run("products", ctx.backend, x.device.type, *arguments)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        values, x = ctx.saved_tensors
        gradient = gradient.contiguous()
        grad_values = grad_x = grad_add = None
        if ctx.needs_input_grad[0]:
            rows, columns = ctx.stack.repeated(ctx.rows, ctx.columns)
            ends = gradient.flatten(0, 1), x.flatten(0, 1)
            grad_values = ops.sampled(*ends, *rows, *columns, ctx.backend).view(values.shape)
            grad_values = ops.scaled(grad_values, ctx.scale)
        if ctx.needs_input_grad[1]:
            arguments = ctx.columns, values, gradient, None, ctx.scale, 1.0, True
            grad_x = run("products", ctx.backend, gradient.device.type, *arguments)
        if ctx.needs_input_grad[2]:
            grad_add = ops.scaled(gradient.sum_to_size(ctx.add_shape), ctx.add_scale)
        return grad_values, grad_x, grad_add, *[None] * 6


products = _Products.apply


@contextlib.contextmanager
def drawing_from(generator: torch.Generator) -> Iterator[None]:
    """Make torch's own draws on the generator's device come from it, within the block."""
    if generator.device.type == "cpu":
        saved_state = torch.get_rng_state()
        torch.set_rng_state(generator.get_state())
        try:
            yield
        finally:
            generator.set_state(torch.get_rng_state())
            torch.set_rng_state(saved_state)
        return
    # These two share a state and copy none, so a CUDA graph can record the draws.
    default = torch.cuda.default_generators[torch.cuda.current_device()]
    saved_generator = default.graphsafe_get_state()
    default.graphsafe_set_state(generator)
    try:
        yield
    finally:
        default.graphsafe_set_state(saved_generator)
