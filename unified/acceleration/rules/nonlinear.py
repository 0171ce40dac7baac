"""Functions that are not linear. Those of one end are applied to the vertices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from unified.acceleration.expressions import (
    Gated,
    Rectified,
    Shape,
    Sum,
)
from unified.acceleration.lazy import name_of
from unified.acceleration.promises import Promise
from unified.acceleration.rules.operands import (
    FEW,
    axes_of_a_row,
    operand_of,
    promise_like,
    rule_for,
    vertex_rows,
)
from unified.acceleration.wiring import ENDS, SOURCE, TARGET

# Functions of each number alone. Those with poles, and their gradients, can make NaN of finite x.
SMOOTH = "relu leaky_relu elu selu celu gelu silu mish softplus hardtanh sigmoid tanh prelu"
SMOOTH += " relu6 abs square sin cos clamp clamp_min clamp_max clip maximum minimum"
WITH_POLES = "exp log log1p sqrt rsqrt reciprocal pow __pow__ div __truediv__ __rtruediv__"
# Functions along an axis, by the position of their argument `dim`.
ALONG_AN_AXIS = {"softmax": 1, "log_softmax": 1, "amax": 1, "amin": 1, "normalize": 2, "norm": 2}
ALONG_AN_AXIS["vector_norm"] = 2


@rule_for("leaky_relu", "relu")
def _rectify(function: Any, promise: Any, negative_slope: float = 0, inplace: bool = False) -> Any:
    total, wiring = promise.expression, promise.propagation.wiring
    if promise.axis or promise.dim() < 2 or not isinstance(total, Sum):
        return None
    on_arcs = [term for term in total.terms if term.is_map_of_arcs]
    at_ends = Sum(tuple(term for term in total.terms if not term.is_map_of_arcs), total.row)
    if at_ends.ends != set(ENDS) or len(on_arcs) > 1:
        return None
    if on_arcs and total.width <= FEW:  # so few scores are cheaper built
        return None
    rows = at_ends.rows(wiring)
    rectified = Rectified(rows[TARGET], rows[SOURCE], float(negative_slope), None, *on_arcs)
    return promise_like(promise, rectified)


@rule_for("sigmoid")
def _gate(function: Any, promise: Any) -> Any:
    rows = vertex_rows(promise, TARGET, SOURCE) if promise.dim() > 1 else None
    return rows and promise_like(promise, Gated(rows[0], rows[1]))


@rule_for(*SMOOTH.split(), "logsigmoid", *WITH_POLES.split())
def _pointwise(function: Any, *arguments: Any, **options: Any) -> Any:
    has_poles = name_of(function) not in SMOOTH.split()
    return _on_the_vertices(function, arguments, options, has_poles)


@rule_for(*ALONG_AN_AXIS)
def _along_an_axis(function: Any, promise: Any, *arguments: Any, **options: Any) -> Any:
    position = ALONG_AN_AXIS[name_of(function).removeprefix("linalg_")] - 1
    dim = arguments[position] if len(arguments) > position else options.get("dim")
    if not isinstance(promise, Promise) or not axes_of_a_row(dim, promise):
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
        operand = operand_of(value, promise) if isinstance(value, Tensor) else None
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
    return promise_like(promise, Sum.of(end, result))
