"""Several networks as one: `torch.vmap` over their parameters, on the usual kernels.

The members of a stack lie one after another in memory, which keeps each one's numbers together in
the cache. They share a product's index. For any other kernel they are one signal on that many
copies of the pattern. Each member draws from its own generator.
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
    """The stack whose members the caller's tensors stand for."""
    return _running.get() if modes.transformed() else None


class Stack:
    """It has a member for each generator."""

    def __init__(self, generators: Sequence[torch.Generator]) -> None:
        self.generators = list(generators)
        self._kept = WeakIdKeyDictionary()

    def __len__(self) -> int:
        return len(self.generators)

    def map(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`torch.vmap`, over the first axis of each argument."""
        token = _running.set(self)
        try:
            return torch.vmap(function)(*arguments)
        finally:
            _running.reset(token)

    def repeated(self, rows: Rows, columns: Rows) -> tuple[Rows, Rows]:
        """A copy of this pattern for each member, along the diagonal, and its transpose."""
        if rows.starts not in self._kept:
            if len(self) * max(rows.count, columns.count, len(rows.index)) >= 2**31:
                raise MemoryError("the stack has more entries than 32 bits can number")
            both = rows.repeated(len(self), columns.count), columns.repeated(len(self), rows.count)
            self._kept[rows.starts] = both
        return self._kept[rows.starts]


def packed(tensor: Tensor) -> Tensor:
    """With each member contiguous. Members that are one and the same stay so."""
    return tensor.contiguous() if tensor.stride(0) else tensor[0].contiguous().expand_as(tensor)


class _Products(torch.autograd.Function):
    """`ops.product` of values [members, entries, H], x [members, I, H, C] and add."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, x: Tensor, add: Tensor | None, *rest: Any) -> Tensor:
        ctx.stack, ctx.rows, ctx.columns, ctx.scale, ctx.add_scale, ctx.backend = rest
        ctx.add_shape, kept = None if add is None else add.shape, values.requires_grad
        values, x, add = packed(values), packed(x), None if add is None else packed(add)
        ctx.save_for_backward(values, x if kept else None)
        given = ctx.rows, values, x, add, ctx.scale, ctx.add_scale, False
        return run("products", ctx.backend, x.device.type, *given)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        (values, x), gradient = ctx.saved_tensors, gradient.contiguous()
        of_values = of_x = of_add = None
        if ctx.needs_input_grad[0]:
            rows, columns = ctx.stack.repeated(ctx.rows, ctx.columns)
            ends = gradient.flatten(0, 1), x.flatten(0, 1)
            of_values = ops.sampled(*ends, *rows, *columns, ctx.backend).view(values.shape)
            of_values = ops.scaled(of_values, ctx.scale)
        if ctx.needs_input_grad[1]:
            given = ctx.columns, values, gradient, None, ctx.scale, 1.0, True
            of_x = run("products", ctx.backend, gradient.device.type, *given)
        if ctx.needs_input_grad[2]:
            of_add = ops.scaled(gradient.sum_to_size(ctx.add_shape), ctx.add_scale)
        return of_values, of_x, of_add, *[None] * 6


products = _Products.apply


@contextlib.contextmanager
def drawing_from(generator: torch.Generator) -> Iterator[None]:
    """In the block, torch's own draws on that device are this generator's."""
    if generator.device.type == "cpu":
        usual = torch.get_rng_state()
        torch.set_rng_state(generator.get_state())
        try:
            yield
        finally:
            generator.set_state(torch.get_rng_state())
            torch.set_rng_state(usual)
        return
    # These two share a state and copy none, so a CUDA graph can record the draws.
    default = torch.cuda.default_generators[torch.cuda.current_device()]
    before = default.graphsafe_get_state()
    default.graphsafe_set_state(generator)
    try:
        yield
    finally:
        default.graphsafe_set_state(before)
