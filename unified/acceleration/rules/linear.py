"""Linear maps of each row of a promise, which commute with the sum over arcs."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch
from torch import Tensor

from unified.acceleration.expressions import (
    Joined,
    LinearMap,
    Rectified,
    Sum,
    Term,
)
from unified.acceleration.lazy import Lazy, name_of
from unified.acceleration.promises import Promise
from unified.acceleration.rules.operands import (
    axes_of_a_row,
    has_arcs_first,
    is_plain,
    promise_like,
    rule_for,
    vertex_rows,
)
from unified.acceleration.rules.scores import scores_of
from unified.acceleration.rules.shapes import reshape_rows
from unified.acceleration.wiring import ARC, CONSTANT, SOURCE, Wiring
from unified.kernels.dense import affine


def times_matrix(rows: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return rows · matrix + bias, on the last axis."""
    if rows.dim() == 2 and not isinstance(rows, Lazy):
        return affine(rows, matrix, bias)
    return rows @ matrix if bias is None else rows @ matrix + bias


@rule_for("linear")
def _linear(function: Any, promise: Any, weight: Any, bias: Any = None) -> Any:
    if not is_plain(weight) or weight.dim() != 2:
        return None
    if bias is not None and not (is_plain(bias) and bias.shape == weight.shape[:1]):
        return None
    return _affine(promise, weight.T, bias)


@rule_for("matmul", "mm", "__matmul__")
def _matmul(function: Any, promise: Any, matrix: Any) -> Any:
    if isinstance(matrix, Promise):
        return _matrix_on_each_arc(promise, matrix)
    if not is_plain(matrix) or matrix.dim() not in (1, 2):
        return None
    if matrix.dim() == 2:
        return _affine(promise, matrix)
    column = _affine(promise, matrix[:, None])
    if isinstance(column, Promise):
        return reshape_rows(Tensor.squeeze, column, -1)
    return None if column is None else column.squeeze(-1)


def _affine(promise: Any, matrix: Tensor, bias: Tensor | None = None) -> Any:
    if not has_arcs_first(promise) or promise.dim() < 2 or not matrix.numel():
        return None
    if (len(matrix), matrix.dtype) != (promise.shape[-1], promise.dtype):
        return None
    expression, wiring = promise.expression, promise.propagation.wiring
    row = (*expression.row[:-1], matrix.shape[1])
    if isinstance(expression, Rectified) and expression.probe is None and row[-1] == 1:
        probe = matrix.reshape(*[1] * len(row), -1)
        scores = expression._replace(probe=probe).scores(wiring).unsqueeze(-1)
        return scores if bias is None else scores + bias
    if not isinstance(expression, Sum | Joined):
        return None
    parts = expression.parts if isinstance(expression, Joined) else [expression]
    blocks = matrix.split([part.row[-1] for part in parts])
    terms = [
        term
        for part, block in zip(parts, blocks, strict=True)
        for term in part.mapped(LinearMap(times_matrix, (block,)), row, wiring).terms
    ]
    if bias is not None:
        terms.append(Term({CONSTANT: bias.expand(1, *row)}))
    return promise_like(promise, _with_constants_folded(Sum(tuple(terms), row), wiring))


def _with_constants_folded(total: Sum, wiring: Wiring) -> Sum:
    """Add a bias to the rows of one end, which is cheaper than adding it for each arc."""
    if not total.ends or all(term.roles for term in total.terms):
        return total
    if any(isinstance(term.scale, Tensor) or term.scale != 1 for term in total.terms):
        return total  # its factors are a part of S
    return Sum(tuple(Term({end: rows}) for end, rows in total.rows(wiring).items()), total.row)


def _matrix_on_each_arc(signal: Any, matrices: Promise) -> Any:
    """Multiply x_j [arcs, 1, P] by a linear map [arcs, P, Q] of each arc's numbers, as NNConv does.

    Each of those numbers is a slice of S, and the map is Θ.
    """
    rows, expression = vertex_rows(signal, SOURCE), matrices.expression
    if not rows or matrices.propagation is not signal.propagation or matrices.dim() != 3:
        return None
    if signal.shape[1:] != (1, matrices.shape[1]) or signal.dtype != matrices.dtype:
        return None
    if not isinstance(expression, Sum) or [t.is_map_of_arcs for t in expression.terms] != [True]:
        return None
    numbers, theta = expression.terms[0].as_matrix()
    if len(rows[0]) * len(theta) > len(signal) * theta.shape[2]:  # it would take more room
        return None

    def mix(sums: Tensor, theta: Tensor) -> Tensor:
        return times_matrix(sums.flatten(1), theta.flatten(0, 1)).unsqueeze(1)

    term = Term({SOURCE: rows[0], ARC: numbers.unsqueeze(2)}, maps=(LinearMap(mix, (theta,)),))
    return promise_like(signal, Sum((term,), (1, theta.shape[2])))


@rule_for("sum", "mean")
def _reduce(function: Any, promise: Promise, dim: Any = None, keepdim: bool = False) -> Any:
    axes = axes_of_a_row(dim, promise) if has_arcs_first(promise) else None
    if not axes:
        return None
    expression, wiring = promise.expression, promise.propagation.wiring
    is_mean = name_of(function) == "mean"
    scale = 1 / math.prod(promise.shape[axis] for axis in axes) if is_mean else 1.0
    is_over_channels = axes == [promise.dim() - 1]
    scores = scores_of(expression, wiring) if is_over_channels else None
    if scores is not None:
        scores = scores * scale if is_mean else scores
        return scores.unsqueeze(-1) if keepdim else scores
    if isinstance(expression, Joined) and is_over_channels:
        parts = expression.parts
    elif isinstance(expression, Sum):
        parts = (expression,)
    else:
        return None
    total = LinearMap(functools.partial(torch.sum, dim=axes, keepdim=keepdim))
    row = tuple(total(torch.empty(0, *expression.row, device="cpu")).shape[1:])
    terms = (term for part in parts for term in part.mapped(total, row, wiring).terms)
    return promise_like(promise, Sum(tuple(terms), row).scaled(scale))
