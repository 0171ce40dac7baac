"""The functions of torch's that a stack computes in its own way.

`torch.vmap` refuses dropout. Some of the others it runs member by member, with a gradient as large
as the whole stack for each, and the rest in several passes over memory.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from unified.kernels import dropout, modes, stacks


class StackedFunctions(TorchFunctionMode):
    """A mode under which a network runs in a stack.

    Each rule takes its function's arguments, and returns None to leave the call to `torch.vmap`.
    """

    only_in_vmap = True

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, rule = kwargs or {}, RULES.get(function)
        if rule and any(cls is not Tensor for cls in types):
            return NotImplemented  # a subclass goes first, and its own calls then come here
        if rule and stacks.running() and (y := rule(*args, **kwargs)) is not None:
            return y
        return function(*args, **kwargs)


def _are_own(*tensors: Any) -> bool:
    """Say whether each member has its own values of all these."""
    return all(isinstance(tensor, Tensor) and modes.batched(tensor) for tensor in tensors)


def _dropout(x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    stack = stacks.running()
    assert stack is not None
    y = dropout.in_stack(stack, x, [p if training else 0.0] * len(stack), ours=False)
    return x.copy_(y) if inplace and y is not x else y


def _to_dense(x: Tensor, *options: Any, **named: Any) -> Tensor | None:
    return x if _are_own(x) and not (options or named) else None


def _addmm(*tensors: Tensor, beta: float = 1, **named: Any) -> Tensor | None:
    if named or len(tensors) != 3 or not _are_own(*tensors) or not tensors[0].dim():
        return None

    def rule(add: Tensor, x: Tensor, matrix: Tensor) -> Tensor:
        return torch.baddbmm(add[:, None] if add.dim() == 2 else add, x, matrix, beta=beta)

    return modes.beneath_vmap(rule, *tensors)


def _linear(*tensors: Tensor, **named: Any) -> Tensor | None:
    if named or len(tensors) != 3 or not _are_own(*tensors):
        return None
    x, weight, bias = tensors
    return _addmm(bias, x, weight.T) if x.dim() == weight.dim() == 2 else None


def _joined_index(index: Tensor, rows: int) -> Tensor:
    """Turn each member's index of its own `rows` rows into one of all the members' rows."""
    first_rows = rows * torch.arange(len(index), dtype=index.dtype, device=index.device)
    return (index + first_rows.view(-1, *[1] * (index.dim() - 1))).flatten(0, 1)


def _index_add(*arguments: Any, **named: Any) -> Tensor | None:
    if named or len(arguments) != 4:
        return None
    total, axis, index, x = arguments
    if axis != 0 or not _are_own(index) or index.dim() != 1:
        return None

    def rule(total: Tensor, index: Tensor, x: Tensor) -> Tensor:
        joined = _joined_index(index, total.shape[1])
        return total.flatten(0, 1).index_add(0, joined, x.flatten(0, 1)).view(total.shape)

    return modes.beneath_vmap(rule, total, index, x)


def _embedding_bag(codes: Tensor, table: Tensor, **options: Any) -> Tensor | None:
    weights = options.pop("per_sample_weights")
    mode = options.pop("mode")
    del options["norm_type"]  # it counts only beside `max_norm`
    is_plain = all(option is None or option is False for option in options.values())
    if not (is_plain and codes.dim() == 2 and _are_own(table)):
        return None

    def rule(codes: Tensor, table: Tensor, weights: Tensor | None) -> Tensor:
        y = functional.embedding_bag(
            _joined_index(codes, table.shape[1]),
            table.flatten(0, 1),
            mode=mode,
            per_sample_weights=None if weights is None else weights.flatten(0, 1),
        )
        return y.unflatten(0, codes.shape[:2])

    return modes.beneath_vmap(rule, codes, table, weights)


def _batch_norm(x: Tensor, mean: Tensor, variance: Tensor, **options: Any) -> Tensor | None:
    """Apply a norm's running statistics in one pass. Training is left to torch."""
    weight, bias = options["weight"], options["bias"]
    if options["training"] or x.dim() != 2 or not _are_own(mean, variance, weight, bias):
        return None
    scale = weight * (variance + options["eps"]).rsqrt()
    return torch.addcmul(bias - mean * scale, x, scale)


RULES: dict[Any, Callable[..., Tensor | None]] = {
    functional.dropout: _dropout,
    functional.linear: _linear,
    functional.embedding_bag: _embedding_bag,
    functional.batch_norm: _batch_norm,
    torch.addmm: _addmm,
    Tensor.addmm: _addmm,
    Tensor.index_add: _index_add,
    Tensor.to_dense: _to_dense,
}
