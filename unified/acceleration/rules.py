"""What each of torch's operations makes of a promise.

A rule is called with the operation and its arguments, of which at least one is an open promise. It
returns the result, or None if the promises must be built. A result with only a few numbers for
each arc, such as a score, is an ordinary tensor.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from unified.acceleration.expressions import (
    Expression,
    Gated,
    Joined,
    LinearMap,
    Rectified,
    Shape,
    Sum,
    Term,
    in_heads,
    product_of,
)
from unified.acceleration.lazy import name_of
from unified.acceleration.promises import Promise
from unified.acceleration.wiring import ARC, CONSTANT, ENDS, SOURCE, TARGET, Wiring
from unified.kernels.dense import affine

Rule = Callable[..., Any]
RULES: dict[Any, list[Rule]] = {}
# So many numbers on each arc are few, as the scores of attention's heads are.
FEW = 16
# Functions of each number alone. Those with poles, and their gradients, can make NaN of finite x.
SMOOTH = "relu leaky_relu elu selu celu gelu silu mish softplus hardtanh sigmoid tanh prelu"
SMOOTH += " abs square sin cos clamp maximum minimum"
WITH_POLES = "exp log log1p sqrt rsqrt reciprocal pow __pow__ div __truediv__ __rtruediv__"
# Functions along an axis, by the position of their argument `dim`.
ALONG_AN_AXIS = {"softmax": 1, "log_softmax": 1, "amax": 1, "amin": 1, "normalize": 2, "norm": 2}


def rule_for(*names: str) -> Callable[[Rule], Rule]:
    """Register a rule for the functions and methods of these names. Earlier rules come first."""

    def register(rule: Rule) -> Rule:
        homes = (torch, Tensor, functional)
        for function in {getattr(home, name, None) for name in names for home in homes} - {None}:
            RULES.setdefault(function, []).append(rule)
        return rule

    return register


# Operands


def _operand(value: Any, beside: Promise) -> Expression | None:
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
    if not _is_plain(value) or torch.result_type(value, beside.new_empty(0)) != beside.dtype:
        return None
    if value.dim() and value.device != beside.device:
        return None
    value = value.to(beside.device, beside.dtype)[(None,) * (beside.dim() - value.dim())]
    role = CONSTANT if value.shape[beside.axis] == 1 else ARC
    return Sum.of(role, value.movedim(beside.axis, 0) if beside.axis else value)


def _is_plain(value: Any) -> bool:
    return type(value) in (Tensor, nn.Parameter) and value.layout == torch.strided


def _broadcast_together(shape: Sequence[int], onto: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(onto), strict=False)
    return len(shape) <= len(onto) and all(a and (a == b or 1 in (a, b)) for a, b in pairs)


def _is_constant(expression: Expression | None) -> bool:
    return isinstance(expression, Sum) and expression.ends == set()


def _is_wide_tensor(value: Any, expression: Expression) -> bool:
    """Say whether it already holds many numbers for each arc, so that nothing is left to save."""
    if isinstance(value, Promise) or _is_constant(expression):
        return False
    return expression.width > FEW and expression.row[-1] > 1


def _beside(promise: Promise, expression: Expression | None) -> Promise | None:
    return expression and Promise.of(expression, promise.propagation, promise.axis)


def _rows(promise: Any, *ends: str) -> list[Tensor] | None:
    """Return the vertices' rows at these ends, if the promise is their sum and reads no other."""
    if not _has_arcs_first(promise) or not isinstance(promise.expression, Sum):
        return None
    if promise.expression.ends != set(ends):
        return None
    rows = promise.expression.rows(promise.propagation.wiring)
    return [rows[end] for end in ends]


def _has_arcs_first(value: Any) -> bool:
    return isinstance(value, Promise) and value.axis == 0


def _axes_of_a_row(dim: Any, promise: Promise) -> list[int] | None:
    """Return `dim` as axes counted from 0, unless it is missing or takes in the arcs."""
    dims = dim if isinstance(dim, tuple | list) else [dim]
    if not dims or not all(type(d) is int and -promise.dim() <= d < promise.dim() for d in dims):
        return None
    axes = [d % promise.dim() for d in dims]
    return None if 0 in axes else axes


# Arithmetic


@rule_for("mul", "multiply", "__mul__", "__rmul__")
def _multiply(function: Any, a: Any, b: Any) -> Any:
    if not isinstance(a, Promise) or (isinstance(b, Promise) and _weighs(a, b)):
        a, b = b, a
    if isinstance(b, int | float) and isinstance(a.expression, Sum):
        return _beside(a, a.expression.scaled(b))
    if isinstance(b, Promise) and _weighs(b, a):
        b = b.built("mul")
    other = _operand(b, a)
    if a.is_built or other is None or _is_wide_tensor(b, other):
        return None
    if isinstance(a.expression, Sum) and isinstance(b, Tensor) and b.numel() == 1:
        return _beside(a, a.expression.scaled(b.to(a.device, a.dtype).reshape(())))
    wiring = a.propagation.wiring
    return _beside(a, _times(a.expression, other, wiring) or _times(other, a.expression, wiring))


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
    if first.probe is None and _is_constant(second) and _fits_in(second.row, first.row):
        return first._replace(probe=second.built(wiring))
    return None


def _fits_in(row: Shape, other: Shape) -> bool:
    return all(size in (1, full) for size, full in zip(row, other, strict=True))


def _joined_times(joined: Joined, factor: Sum, wiring: Wiring) -> Joined | None:
    factors = [factor] * len(joined.parts)
    if factor.row[-1] > 1:
        if not _is_constant(factor):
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
        return _multiply(function, a, 1 / b) if b else None
    if isinstance(b, Promise) and _weighs(b, a):
        b = b.built("div")
    other = None if isinstance(b, Promise) else _operand(b, a)
    if other is None or _is_wide_tensor(b, other):
        return None
    return _multiply(function, a, b.to(a.dtype).reciprocal())


@rule_for("neg", "__neg__")
def _negate(function: Any, a: Promise) -> Any:
    return _multiply(function, a, -1)


@rule_for("add", "__add__", "__radd__")
def _add(function: Any, a: Any, b: Any, *, alpha: float = 1) -> Any:
    promise = a if isinstance(a, Promise) else b
    first, second = _operand(a, promise), _operand(b, promise)
    if not (isinstance(first, Sum) and isinstance(second, Sum)):
        return None
    if not all(isinstance(v, Promise) or _is_constant(e) for v, e in ((a, first), (b, second))):
        return None
    return _beside(promise, first.plus(second.scaled(alpha), promise.propagation.wiring))


@rule_for("sub", "subtract", "__sub__")
def _subtract(function: Any, a: Any, b: Any, *, alpha: float = 1) -> Any:
    return _add(function, a, b, alpha=-alpha)


@rule_for("__rsub__")
def _subtract_from(function: Any, a: Any, b: Any) -> Any:
    return _add(function, b, a, alpha=-1)


# Shapes


@rule_for("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze")
def _reshape(function: Any, promise: Any, *arguments: Any, **options: Any) -> Any:
    if not _has_arcs_first(promise) or any(isinstance(a, torch.dtype) for a in arguments):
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
    if not (_has_arcs_first(promise) and isinstance(promise.expression, Sum)):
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
    if not _has_arcs_first(promise) or _axes_of_a_row(dim, promise) != [promise.dim() - 1]:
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
        elif _is_plain(tensor) and tensor.shape[-1]:
            parts.append(Sum.of(ARC, tensor))
        else:
            return None
    return _beside(promise, Joined(tuple(parts)))


# Linear maps of a row


def times_matrix(rows: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return rows · matrix + bias, on the last axis."""
    if rows.dim() == 2:
        return affine(rows, matrix, bias)
    return rows @ matrix if bias is None else rows @ matrix + bias


@rule_for("linear")
def _linear(function: Any, promise: Any, weight: Any, bias: Any = None) -> Any:
    if not _is_plain(weight) or weight.dim() != 2:
        return None
    if bias is not None and not (_is_plain(bias) and bias.shape == weight.shape[:1]):
        return None
    return _affine(promise, weight.T, bias)


@rule_for("matmul", "mm", "__matmul__")
def _matmul(function: Any, promise: Any, matrix: Any) -> Any:
    if isinstance(matrix, Promise):
        return _matrix_on_each_arc(promise, matrix)
    if not _is_plain(matrix) or matrix.dim() not in (1, 2):
        return None
    if matrix.dim() == 2:
        return _affine(promise, matrix)
    column = _affine(promise, matrix[:, None])
    if isinstance(column, Promise):
        return _reshape(Tensor.squeeze, column, -1)
    return None if column is None else column.squeeze(-1)


def _affine(promise: Any, matrix: Tensor, bias: Tensor | None = None) -> Any:
    if not _has_arcs_first(promise) or promise.dim() < 2 or not matrix.numel():
        return None
    if (len(matrix), matrix.dtype) != (promise.shape[-1], promise.dtype):
        return None
    expression, wiring = promise.expression, promise.propagation.wiring
    row = (*expression.row[:-1], matrix.shape[1])
    if isinstance(expression, Rectified) and expression.probe is None and row[-1] == 1:
        probe = matrix.reshape(*[1] * len(row), -1)
        scores = _rectified_scores(expression._replace(probe=probe), wiring).unsqueeze(-1)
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
    return _beside(promise, _with_constants_folded(Sum(tuple(terms), row), wiring))


def _with_constants_folded(total: Sum, wiring: Wiring) -> Sum:
    """Add a bias to the rows of one end, which is cheaper than adding it for each arc."""
    if not total.ends or all(term.roles for term in total.terms):
        return total
    return Sum(tuple(Term({end: rows}) for end, rows in total.rows(wiring).items()), total.row)


def _matrix_on_each_arc(signal: Any, matrices: Promise) -> Any:
    """Multiply x_j [arcs, 1, P] by a linear map [arcs, P, Q] of each arc's numbers, as NNConv does.

    Each of those numbers is a slice of S, and the map is Θ.
    """
    rows, expression = _rows(signal, SOURCE), matrices.expression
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
    return _beside(signal, Sum((term,), (1, theta.shape[2])))


@rule_for("sum", "mean")
def _reduce(function: Any, promise: Promise, dim: Any = None, keepdim: bool = False) -> Any:
    axes = _axes_of_a_row(dim, promise) if _has_arcs_first(promise) else None
    if not axes:
        return None
    expression, wiring = promise.expression, promise.propagation.wiring
    is_mean = name_of(function) == "mean"
    scale = 1 / math.prod(promise.shape[axis] for axis in axes) if is_mean else 1.0
    is_over_channels = axes == [promise.dim() - 1]
    scores = _scores(expression, wiring) if is_over_channels else None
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
    return _beside(promise, Sum(tuple(terms), row).scaled(scale))


# Scores


def _scores(expression: Expression, wiring: Wiring) -> Tensor | None:
    """Return the sum over the last axis, where a kernel computes it from the two ends."""
    if isinstance(expression, Rectified):
        return _rectified_scores(expression, wiring)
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


def _rectified_scores(expression: Rectified, wiring: Wiring) -> Tensor:
    target, source, slope, probe = expression
    row, pattern = expression.row, wiring.pattern(len(target), len(source))
    probe = source.new_ones(1, *row) if probe is None else probe
    target, source = wiring.made_safe(TARGET, target), wiring.made_safe(SOURCE, source)
    scores = pattern.ones.rectified(
        in_heads(target, row), in_heads(source, row), in_heads(probe, row)[0], slope
    )
    return pattern.to_arcs(scores).view(-1, *row[:-1])


@rule_for("cosine_similarity")
def _cosine(function: Any, a: Any, b: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    if not (_has_arcs_first(a) and isinstance(b, Promise) and _operand(b, a)):
        return None
    if a.shape != b.shape or _axes_of_a_row(dim, a) != [a.dim() - 1]:
        return None
    target, source = _rows(a, TARGET) or _rows(b, TARGET), _rows(a, SOURCE) or _rows(b, SOURCE)
    if not (target and source):
        return None
    wiring = a.propagation.wiring

    def unit(end: str, rows: Tensor) -> Tensor:
        rows = wiring.made_safe(end, rows)
        norms = torch.linalg.vector_norm(rows, dim=-1, keepdim=True)
        # As in torch, the lower bound changes the value and not the gradient.
        return rows / (norms + (norms.clamp(min=eps) - norms).detach())

    return _dots(unit(TARGET, target[0]), unit(SOURCE, source[0]), a.expression.row, wiring)


# Functions that are not linear


@rule_for("leaky_relu", "relu")
def _rectify(function: Any, promise: Any, negative_slope: float = 0, inplace: bool = False) -> Any:
    rows = _rows(promise, TARGET, SOURCE) if promise.dim() > 1 else None
    return rows and _beside(promise, Rectified(rows[0], rows[1], float(negative_slope)))


@rule_for("sigmoid")
def _gate(function: Any, promise: Any) -> Any:
    rows = _rows(promise, TARGET, SOURCE) if promise.dim() > 1 else None
    return rows and _beside(promise, Gated(rows[0], rows[1]))


@rule_for(*SMOOTH.split(), *WITH_POLES.split())
def _pointwise(function: Any, *arguments: Any, **options: Any) -> Any:
    has_poles = name_of(function) not in SMOOTH.split()
    return _on_the_vertices(function, arguments, options, has_poles)


@rule_for(*ALONG_AN_AXIS)
def _along_an_axis(function: Any, promise: Any, *arguments: Any, **options: Any) -> Any:
    position = ALONG_AN_AXIS[name_of(function)] - 1
    dim = arguments[position] if len(arguments) > position else options.get("dim")
    if not isinstance(promise, Promise) or not _axes_of_a_row(dim, promise):
        return None
    return _on_the_vertices(function, (promise, *arguments), options, has_poles=True)


@rule_for("layer_norm")
def _layer_norm(function: Any, promise: Any, shape: Shape, *arguments: Any, **options: Any) -> Any:
    if not isinstance(promise, Promise) or len(shape) >= promise.dim():
        return None
    return _on_the_vertices(function, (promise, shape, *arguments), options, has_poles=True)


def _on_the_vertices(
    function: Any, arguments: Sequence[Any], options: dict[str, Any], has_poles: bool
) -> Any:
    """Apply a function of each row to the vertices, if all its promises read one end alone."""
    operands = [*arguments, *options.values()]
    promise = next(value for value in operands if isinstance(value, Promise))
    ends = promise.expression.ends if isinstance(promise.expression, Sum) else None
    if not ends or len(ends) > 1 or promise.axis:
        return None
    (end,), wiring = ends, promise.propagation.wiring
    for value in operands:
        operand = _operand(value, promise) if isinstance(value, Tensor) else None
        if isinstance(value, torch.dtype) or (
            isinstance(value, Tensor)
            and not (isinstance(operand, Sum) and operand.ends in (ends, set()))
        ):
            return None

    def rows(value: Any) -> Any:
        if not isinstance(value, Promise):
            return value
        assert isinstance(value.expression, Sum)
        return wiring.made_safe(end, value.expression.rows(wiring)[end], always=has_poles)

    result = function(*map(rows, arguments), **{key: rows(v) for key, v in options.items()})
    return _beside(promise, Sum.of(end, result))
