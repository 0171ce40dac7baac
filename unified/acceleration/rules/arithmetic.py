"""Sums, differences, products and quotients of promises."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from unified.acceleration.expressions import (
    Expression,
    Gated,
    Joined,
    Shape,
    Sum,
)
from unified.acceleration.promises import Promise
from unified.acceleration.rules.operands import (
    is_constant,
    is_wide_tensor,
    operand_of,
    promise_like,
    rule_for,
)
from unified.acceleration.wiring import CONSTANT, SOURCE, TARGET, Wiring

# A typical row is the median of about so many.
TYPICAL_OF = 9


@rule_for("mul", "multiply", "__mul__", "__rmul__")
def multiply(function: Any, a: Any, b: Any) -> Any:
    if not isinstance(a, Promise) or (isinstance(b, Promise) and _weighs(a, b)):
        a, b = b, a
    if isinstance(b, int | float) and isinstance(a.expression, Sum):
        return promise_like(a, a.expression.scaled(b))
    if isinstance(b, Promise) and _weighs(b, a):
        b = b.built("mul")
    other = operand_of(b, a)
    if a.is_built or other is None or is_wide_tensor(b, other):
        return None
    if isinstance(a.expression, Sum) and isinstance(b, Tensor) and b.numel() == 1:
        return promise_like(a, a.expression.scaled(b.to(a.device, a.dtype).reshape(())))
    wiring = a.propagation.wiring
    return promise_like(
        a, _times(a.expression, other, wiring) or _times(other, a.expression, wiring)
    )


def _weighs(weights: Promise, signal: Promise) -> bool:
    """Say whether the first has one number for all the channels of the second."""
    return weights.shape[-1] == 1 and signal.shape[-1] > 1


def _times(first: Expression, second: Expression, wiring: Wiring) -> Expression | None:
    if not isinstance(second, Sum):
        return None
    if isinstance(first, Sum):
        return first.times(second, wiring)
    if isinstance(first, Joined):
        return _joined_times(first, second, wiring)
    if isinstance(first, Gated):
        is_signal = first.x is None and second.ends == {SOURCE} and second.row == first.row
        return first._replace(x=second.rows(wiring)[SOURCE]) if is_signal else None
    if first.probe is None and is_constant(second) and _fits_in(second.row, first.row):
        return first._replace(probe=second.built(wiring))
    return None


def _fits_in(row: Shape, other: Shape) -> bool:
    return all(size in (1, full) for size, full in zip(row, other, strict=True))


def _joined_times(joined: Joined, factor: Sum, wiring: Wiring) -> Joined | None:
    factors = [factor] * len(joined.parts)
    if factor.row[-1] > 1:
        if not is_constant(factor):
            return None
        pieces = factor.built(wiring).split(joined.sizes, -1)
        factors = [Sum.of(CONSTANT, piece) for piece in pieces]
    products = [part.times(f, wiring) for part, f in zip(joined.parts, factors, strict=True)]
    parts = tuple(part for part in products if part)
    return Joined(parts) if len(parts) == len(products) else None


@rule_for("div", "true_divide", "__truediv__")
def _divide(function: Any, a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if not isinstance(a, Promise) or rounding_mode:
        return None
    if isinstance(b, int | float):
        return multiply(function, a, 1 / b) if b else None
    if isinstance(b, Promise) and _weighs(b, a):
        b = b.built("div")
    other = None if isinstance(b, Promise) else operand_of(b, a)
    if other is None or is_wide_tensor(b, other):
        return None
    return multiply(function, a, b.to(a.dtype).reciprocal())


@rule_for("neg", "__neg__")
def _negate(function: Any, a: Promise) -> Any:
    return multiply(function, a, -1)


@rule_for("add", "__add__", "__radd__")
def _add(function: Any, a: Any, b: Any, *, alpha: float = 1) -> Any:
    promise = a if isinstance(a, Promise) else b
    first, second = operand_of(a, promise), operand_of(b, promise)
    if not (isinstance(first, Sum) and isinstance(second, Sum)):
        return None
    if not all(isinstance(v, Promise) or is_constant(e) for v, e in ((a, first), (b, second))):
        return None
    wiring = promise.propagation.wiring
    if alpha == -1:
        first, second = _centred(first, second, wiring)
    return promise_like(promise, first.plus(second.scaled(alpha), wiring))


def _centred(first: Sum, second: Sum, wiring: Wiring) -> tuple[Sum, Sum]:
    """Take a typical row off both ends of x_j − x_i, which leaves their difference as it is.

    The two are summed apart, and what they have in common would cancel to noise.
    """
    terms = first.terms + second.terms
    if (
        len(terms) != 2
        or first.row != second.row
        or any(t.has_constants or t.scale != 1 for t in terms)
    ):
        return first, second
    if (first.ends, second.ends) not in (({SOURCE}, {TARGET}), ({TARGET}, {SOURCE})):
        return first, second
    rows = first.rows(wiring) | second.rows(wiring)
    some_sources = wiring.index[SOURCE][:: max(1, wiring.count // TYPICAL_OF)]
    sample = rows[SOURCE].detach()[some_sources].nan_to_num(0, 0, 0)
    typical = sample.sort(0).values[len(sample) // 2]
    source = rows[SOURCE] - typical
    centred = {
        SOURCE: source,
        TARGET: source if rows[TARGET] is rows[SOURCE] else rows[TARGET] - typical,
    }
    first, second = (Sum.of(end, centred[end]) for end in rows)
    return first, second


@rule_for("sub", "subtract", "__sub__")
def _subtract(function: Any, a: Any, b: Any, *, alpha: float = 1) -> Any:
    return _add(function, a, b, alpha=-alpha)


@rule_for("__rsub__")
def _subtract_from(function: Any, a: Any, b: Any) -> Any:
    return _add(function, b, a, alpha=-1)
