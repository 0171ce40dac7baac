"""The table of rules, and what every rule asks of its operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from unified.acceleration.expressions import (
    Expression,
    Sum,
)
from unified.acceleration.promises import Promise
from unified.acceleration.wiring import ARC, CONSTANT

Rule = Callable[..., Any]
RULES: dict[Any, list[Rule]] = {}
# So many numbers on each arc are few, as the scores of attention's heads are.
FEW = 16


def rule_for(*names: str) -> Callable[[Rule], Rule]:
    """Register a rule for the functions and methods of these names. Earlier rules come first."""

    def register(rule: Rule) -> Rule:
        homes = (torch, Tensor, functional, torch.linalg)
        for function in {getattr(home, name, None) for name in names for home in homes} - {None}:
            RULES.setdefault(function, []).append(rule)
        return rule

    return register


def operand_of(value: Any, beside: Promise) -> Expression | None:
    """Return what an operand is on the arcs of a promise, if it broadcasts against that."""
    if isinstance(value, int | float):
        value = torch.full((), value, dtype=beside.dtype, device=beside.device)
    if not isinstance(value, Tensor) or not _broadcast_together(value.shape, beside.shape):
        return None
    if isinstance(value, Promise):
        is_alike = (value.propagation, value.axis, value.dim(), value.dtype)
        if is_alike == (beside.propagation, beside.axis, beside.dim(), beside.dtype):
            return value.expression
        return None
    if not is_plain(value) or torch.result_type(value, beside.new_empty(0)) != beside.dtype:
        return None
    if value.dim() and value.device != beside.device:
        return None
    value = value.to(beside.device, beside.dtype)[(None,) * (beside.dim() - value.dim())]
    if (
        value.shape == beside.shape
        and value.dim() > 1
        and not (value.stride(-1) or value._base is None)
    ):
        value = value[..., :1]  # it was expanded, and broadcasting does the same
    role = CONSTANT if value.shape[beside.axis] == 1 else ARC
    return Sum.of(role, value.movedim(beside.axis, 0) if beside.axis else value)


def is_plain(value: Any) -> bool:
    return type(value) in (Tensor, nn.Parameter) and value.layout == torch.strided


def _broadcast_together(shape: Sequence[int], onto: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(onto), strict=False)
    return len(shape) <= len(onto) and all(a and (a == b or 1 in (a, b)) for a, b in pairs)


def is_constant(expression: Expression | None) -> bool:
    return isinstance(expression, Sum) and expression.ends == set()


def is_wide_tensor(value: Any, expression: Expression) -> bool:
    """Say whether it already holds many numbers for each arc, so that nothing is left to save."""
    if isinstance(value, Promise) or is_constant(expression):
        return False
    return expression.width > FEW and expression.row[-1] > 1


def promise_like(promise: Promise, expression: Expression | None) -> Promise | None:
    return expression and Promise.of(expression, promise.propagation, promise.axis)


def vertex_rows(promise: Any, *ends: str) -> list[Tensor] | None:
    """Return the vertices' rows at these ends, if the promise is their sum and reads no other."""
    if not has_arcs_first(promise) or not isinstance(promise.expression, Sum):
        return None
    if promise.expression.ends != set(ends):
        return None
    rows = promise.expression.rows(promise.propagation.wiring)
    return [rows[end] for end in ends]


def has_arcs_first(value: Any) -> bool:
    return isinstance(value, Promise) and value.axis == 0


def axes_of_a_row(dim: Any, promise: Promise) -> list[int] | None:
    """Return `dim` as axes counted from 0, unless it is missing or takes in the arcs."""
    dims = dim if isinstance(dim, tuple | list) else [dim]
    if not dims or not all(type(d) is int and -promise.dim() <= d < promise.dim() for d in dims):
        return None
    axes = [d % promise.dim() for d in dims]
    return None if 0 in axes else axes
