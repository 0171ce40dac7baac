"""Dot products of an arc's two ends, which a kernel computes without gathering either."""

from __future__ import annotations

import re
from typing import Any

import torch
from torch import Tensor

from unified.acceleration.expressions import (
    Expression,
    Rectified,
    Shape,
    Sum,
    in_heads,
    product_of,
)
from unified.acceleration.promises import Promise
from unified.acceleration.rules.arithmetic import multiply
from unified.acceleration.rules.operands import (
    axes_of_a_row,
    has_arcs_first,
    operand_of,
    rule_for,
    vertex_rows,
)
from unified.acceleration.wiring import ARC, CONSTANT, ENDS, SOURCE, TARGET, Wiring


def scores_of(expression: Expression, wiring: Wiring) -> Tensor | None:
    """Return the sum over the last axis, where a kernel computes it from the two ends."""
    if isinstance(expression, Rectified):
        return expression.scores(wiring)
    if not isinstance(expression, Sum) or len(expression.terms) > 1:
        return None
    ((factors, scale, maps),) = expression.terms
    weight = factors.get(ARC)
    if maps or not factors.keys() >= set(ENDS) or (weight is not None and weight.shape[-1] > 1):
        return None
    target = factors[TARGET]
    if CONSTANT in factors:
        target = wiring.made_safe(TARGET, target) * factors[CONSTANT]
    dots = _dots(target, factors[SOURCE], expression.row, wiring)
    return product_of([dots] if weight is None else [dots, weight.squeeze(-1)], scale)


def _dots(target: Tensor, source: Tensor, row: Shape, wiring: Wiring) -> Tensor:
    pattern = wiring.pattern(len(target), len(source))
    dots = pattern.ones.dots(in_heads(target, row), in_heads(source, row))
    return pattern.to_arcs(dots).view(-1, *row[:-1])


@rule_for("cosine_similarity")
def _cosine(function: Any, a: Any, b: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    if not (has_arcs_first(a) and isinstance(b, Promise) and operand_of(b, a)):
        return None
    if a.shape != b.shape or axes_of_a_row(dim, a) != [a.dim() - 1]:
        return None
    target, source = (
        vertex_rows(a, TARGET) or vertex_rows(b, TARGET),
        vertex_rows(a, SOURCE) or vertex_rows(b, SOURCE),
    )
    if not (target and source):
        return None
    wiring = a.propagation.wiring

    def unit(end: str, rows: Tensor) -> Tensor:
        rows = wiring.made_safe(end, rows)
        norms = torch.linalg.vector_norm(rows, dim=-1, keepdim=True)
        # As in torch, the lower bound changes the value and not the gradient.
        return rows / (norms + (norms.clamp(min=eps) - norms).detach())

    return _dots(unit(TARGET, target[0]), unit(SOURCE, source[0]), a.expression.row, wiring)


@rule_for("einsum")
def _einsum(function: Any, equation: Any, a: Any, b: Any) -> Any:
    """Take an equation such as "ehc,ehc->eh" for the dot products that it is."""
    match = re.fullmatch(r"(\w+)(\w),\1\2->\1", str(equation).replace(" ", ""))
    if not (match and has_arcs_first(a) and isinstance(b, Promise) and a.shape == b.shape):
        return None
    if not len({*match[1], match[2]}) == len(match[1]) + 1 == a.dim():
        return None
    product = multiply(function, a, b)
    return None if product is None else scores_of(product.expression, a.propagation.wiring)
