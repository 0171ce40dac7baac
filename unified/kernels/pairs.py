"""Operators on the two ends of each entry, which keep no tensor of entries × channels.

`target` holds a vector for each row j, and `source` one for each column i. The gradients compute
their sums again. As in `ops`, a pattern travels as its four tensors, and `plain` stands in under a
transform or for a second derivative.
"""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from unified.kernels import modes, plain
from unified.kernels.backends import run
from unified.kernels.rows import Rows


def _run(kernel: str, backend: str, pattern: Any, *arguments: Any) -> Any:
    contiguous = [value.contiguous() if isinstance(value, Tensor) else value for value in arguments]
    return run(kernel, backend, contiguous[0].device.type, Rows(*pattern), *contiguous)


def _needs_plain(gradient: Tensor) -> bool:
    """Say whether this backward pass is itself differentiated or transformed."""
    return torch.is_grad_enabled() or modes.transformed(gradient)


@custom_op("thetasx::softmax", mutates_args=())
def softmax(scores: Tensor, rows: list[Tensor], backend: str) -> Tensor:
    """Return each row's softmax, as `ops.attention` with each entry for a source of its own."""
    entries = torch.arange(len(scores), dtype=torch.int32, device=scores.device)
    zeros = scores.new_zeros(len(rows[0]) - 1, scores.shape[1])
    return _run("attention", backend, Rows(*rows)._replace(index=entries), scores, zeros, 1.0)


@custom_op("thetasx::softmax_gradient", mutates_args=())
def softmax_gradient(gradient: Tensor, alpha: Tensor, rows: list[Tensor], backend: str) -> Tensor:
    """Return the gradient of the scores whose softmax is `alpha`."""
    out, heads = (alpha * gradient).contiguous(), alpha.shape[1]
    # With every entry in one column, a product with ones sums each row.
    pattern = Rows(*rows)._replace(index=torch.zeros_like(rows[1]))
    mean = _run("product", backend, pattern, out, out.new_ones(1, heads, 1), None, 1.0, 1.0)[..., 0]
    # At a slope of 1 the source and the target are immaterial, so any of the right shape serve.
    _run("score_gradient_", backend, pattern, out, alpha, mean, out.new_zeros(1, heads), mean, 1.0)
    return out


@custom_op("thetasx::rectified", mutates_args=())
def rectified(
    target: Tensor,
    source: Tensor,
    probe: Tensor,
    rows: list[Tensor],
    columns: list[Tensor],
    slope: float,
    backend: str,
) -> Tensor:
    """Score each entry e = (j, i) as GATv2 does, with `probe` for its attention vector.

    out[e,h] = Σ_c probe[h,c] · LeakyReLU(target[j,h,c] + source[i,h,c]).
    """
    return _run("rectified", backend, rows, target, source, probe, slope)


@custom_op("thetasx::slopes", mutates_args=())
def slopes(
    values: Tensor, target: Tensor, source: Tensor, rows: list[Tensor], slope: float, backend: str
) -> Tensor:
    """Return out[j,h,c] = Σ values[e,h] · LeakyReLU′(target[j,h,c] + source[i,h,c]) over row j."""
    return _run("slopes", backend, rows, values, target, source, slope)


@custom_op("thetasx::gated", mutates_args=())
def gated(
    target: Tensor,
    source: Tensor,
    x: Tensor,
    rows: list[Tensor],
    columns: list[Tensor],
    backend: str,
) -> Tensor:
    """Sum x over each row through sigmoid gates, and again through the gates' derivatives.

    out[j,0,h,c] = Σ σ(target[j,h,c] + source[i,h,c]) · x[i,h,c] over row j. out[j,1] has σ′ for σ.
    """
    return _run("gated", backend, rows, target, source, x)


softmax.register_fake(lambda scores, *_: scores.new_empty(scores.shape))
softmax_gradient.register_fake(lambda _, alpha, *rest: alpha.new_empty(alpha.shape))
rectified.register_fake(
    lambda target, source, probe, rows, *_: target.new_empty(rows[1].shape[0], target.shape[1])
)
slopes.register_fake(lambda _, target, *rest: target.new_empty(target.shape))
gated.register_fake(lambda target, *_: target.new_empty(target.shape[0], 2, *target.shape[1:]))


def row_softmax(scores: Tensor, rows: Rows, backend: str) -> Tensor:
    """Return `softmax`, under any transform."""
    if modes.transformed():
        return plain.softmax(scores, rows)
    return softmax(scores, list(rows), backend)


def rectify(
    target: Tensor,
    source: Tensor,
    probe: Tensor,
    rows: Rows,
    columns: Rows,
    slope: float,
    backend: str,
) -> Tensor:
    """Return `rectified`, under any transform."""
    if modes.transformed():
        return plain.rectified(rows, target, source, probe, slope)
    return rectified(target, source, probe, list(rows), list(columns), slope, backend)


def gate(
    target: Tensor, source: Tensor, x: Tensor, rows: Rows, columns: Rows, backend: str
) -> Tensor:
    """Return the gated sums of `gated`, without their derivatives, under any transform."""
    if modes.transformed():
        return plain.gated(rows, target, source, x)[:, 0]
    return _Gate.apply(target, source, x, backend, *rows, *columns)


def _save_softmax(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output)
    _, ctx.rows, ctx.backend = inputs


def _softmax_backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    (alpha,) = ctx.saved_tensors
    if _needs_plain(gradient):
        return plain.softmax_gradient(Rows(*ctx.rows), gradient, alpha), [None] * 4, None
    return softmax_gradient(gradient, alpha, ctx.rows, ctx.backend), [None] * 4, None


def _save_rectified(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.rows, ctx.columns, ctx.slope, ctx.backend = inputs[3:]


def _rectified_backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    target, source, probe = ctx.saved_tensors

    def sum_slopes(
        values: Tensor, at_rows: Tensor, at_columns: Tensor, rows: list[Tensor]
    ) -> Tensor:
        if _needs_plain(gradient):
            return plain.slopes(Rows(*rows), values, at_rows, at_columns, ctx.slope)
        return slopes(values, at_rows, at_columns, rows, ctx.slope, ctx.backend)

    grad_target = sum_slopes(gradient, target, source, ctx.rows)
    transposed = gradient.index_select(0, Rows(*ctx.columns).order)
    grad_source = sum_slopes(transposed, source, target, ctx.columns)
    del transposed
    # LeakyReLU(z) = z · LeakyReLU′(z), so the same sums give the probe's gradient.
    grad_probe = (grad_target * target).sum(0) + (grad_source * source).sum(0)
    return grad_target * probe, grad_source * probe, grad_probe, [None] * 4, [None] * 4, None, None


class _Gate(torch.autograd.Function):
    """It returns the gated sums of `gated`, and keeps their derivatives for the gradient."""

    @staticmethod
    def forward(ctx: Any, target: Tensor, source: Tensor, x: Tensor, *rest: Any) -> Tensor:
        ctx.backend, ctx.rows, ctx.columns = rest[0], list(rest[1:5]), list(rest[5:])
        sums = gated(target, source, x, ctx.rows, ctx.columns, ctx.backend)
        ctx.save_for_backward(target, source, x, sums[:, 1].clone())
        return sums[:, 0].clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        target, source, x, derivatives = ctx.saved_tensors
        if _needs_plain(gradient):
            derivatives = plain.gated(Rows(*ctx.rows), target, source, x)[:, 1]
            column_sums = plain.gated(Rows(*ctx.columns), source, target, gradient)
        else:
            column_sums = gated(source, target, gradient, ctx.columns, ctx.rows, ctx.backend)
        return gradient * derivatives, x * column_sums[:, 1], column_sums[:, 0], *[None] * 9


torch.library.register_autograd(softmax, _softmax_backward, setup_context=_save_softmax)
torch.library.register_autograd(rectified, _rectified_backward, setup_context=_save_rectified)
