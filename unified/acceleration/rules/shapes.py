"""Views of promises, and promises side by side."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from unified.acceleration.expressions import (
    Joined,
    LinearMap,
    Sum,
)
from unified.acceleration.promises import Promise
from unified.acceleration.rules.operands import (
    axes_of_a_row,
    has_arcs_first,
    is_plain,
    promise_like,
    rule_for,
)
from unified.acceleration.wiring import ARC


@rule_for("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze")
def reshape_rows(function: Any, promise: Any, *arguments: Any, **options: Any) -> Any:
    if not has_arcs_first(promise) or any(isinstance(a, torch.dtype) for a in arguments):
        return None
    if "dtype" in options:
        return None

    def view(value: Tensor) -> Tensor:
        return function(value, *arguments, **options)

    arcs, *row = view(_blank(promise)).shape
    expression = promise.expression
    if arcs != len(promise) or not isinstance(expression, Sum):
        return None
    reshape = LinearMap(lambda rows: rows.reshape(len(rows), *row))
    return promise.viewed(expression.mapped(reshape, tuple(row), promise.propagation.wiring), view)


def _blank(promise: Promise) -> Tensor:
    """Return a tensor of its shape that takes no memory, to learn the shape of a view of it."""
    return torch.empty((), device="cpu").expand(promise.shape)


@rule_for("__getitem__")
def _select(function: Any, promise: Any, key: Any) -> Any:
    if not (has_arcs_first(promise) and isinstance(promise.expression, Sum)):
        return None
    if type(key) is not tuple or not all(map(_is_basic_index, key)) or not key:
        return None
    used_axes = sum(part is not None and part is not ... for part in key)
    if not (key[0] == slice(None) or (key[0] is ... and used_axes < promise.dim())):
        return None
    select, row = LinearMap(lambda rows: rows[key]), tuple(_blank(promise)[key].shape[1:])
    if 0 in row:
        return None
    return promise.viewed(
        promise.expression.mapped(select, row, promise.propagation.wiring), select
    )


@rule_for("chunk", "split")
def _split(function: Any, promise: Any, sizes: Any, dim: int = 0) -> Any:
    if not has_arcs_first(promise) or axes_of_a_row(dim, promise) != [promise.dim() - 1]:
        return None
    widths = [piece.shape[-1] for piece in function(_blank(promise), sizes, dim)]
    bounds = itertools.pairwise([0, *itertools.accumulate(widths)])
    pieces = tuple(_select(function, promise, (..., slice(*pair))) for pair in bounds)
    return None if any(piece is None for piece in pieces) else pieces


@rule_for("clone")
def _clone(function: Any, promise: Promise) -> Any:
    return promise_like(promise, promise.expression)


def _is_basic_index(part: Any) -> bool:
    bounds = (part.start, part.stop, part.step) if isinstance(part, slice) else (part,)
    return all(bound is None or bound is ... or type(bound) is int for bound in bounds)


@rule_for("contiguous", "float", "double", "to", "type_as", "dropout")
def _leave_alone(function: Any, promise: Any, *arguments: Any, **options: Any) -> Any:
    """Keep the promise through an operation that returns its input, as an idle dropout does."""
    if not isinstance(promise, Promise) or any(isinstance(a, Promise) for a in arguments):
        return None
    if function is functional.dropout:
        return promise if not options["training"] or options["p"] == 0 else None
    empty = promise.new_empty(0)
    is_idle = function is not torch.dropout and function(empty, *arguments, **options) is empty
    return promise if is_idle and "memory_format" not in options else None


@rule_for("cat", "concat", "concatenate")
def _join(function: Any, tensors: Sequence[Tensor], dim: int = 0) -> Any:
    promise = next(tensor for tensor in tensors if isinstance(tensor, Promise))
    if not has_arcs_first(promise) or axes_of_a_row(dim, promise) != [promise.dim() - 1]:
        return None
    parts = []
    for tensor in tensors:
        if tensor.shape[:-1] != promise.shape[:-1] or tensor.dtype != promise.dtype:
            return None
        if isinstance(tensor, Promise):
            if tensor.propagation is not promise.propagation or tensor.axis:
                return None
            if not isinstance(tensor.expression, Sum):
                return None
            parts.append(tensor.expression)
        elif is_plain(tensor) and tensor.shape[-1]:
            parts.append(Sum.of(ARC, tensor))
        else:
            return None
    return promise_like(promise, Joined(tuple(parts)))
