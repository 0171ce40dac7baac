"""Operators on what the two ends of each entry hold, which keep no tensor of entries × channels.

Their gradients compute it again. As in `ops`, a pattern travels as its four tensors, and `plain`
stands in under a transform or for a second derivative.
"""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from unified.kernels import modes, plain
from unified.kernels.backends import run
from unified.kernels.rows import Rows


def _run(kernel: str, backend: str, pattern: Any, *arguments: Any) -> Any:
    given = [one.contiguous() if isinstance(one, Tensor) else one for one in arguments]
    return run(kernel, backend, given[0].device.type, Rows(*pattern), *given)


def _plainly(gradient: Tensor) -> bool:
    return torch.is_grad_enabled() or modes.transformed(gradient)


@custom_op("thetasx::softmax", mutates_args=())
def softmax(scores: Tensor, rows: list[Tensor], backend: str) -> Tensor:
    """Each row's softmax. It is `ops.attention`, with each entry as a source of its own."""
    each = torch.arange(len(scores), dtype=torch.int32, device=scores.device)
    zeros = scores.new_zeros(len(rows[0]) - 1, scores.shape[1])
    return _run("attention", backend, Rows(*rows)._replace(index=each), scores, zeros, 1.0)


@custom_op("thetasx::softmax_gradient", mutates_args=())
def softmax_gradient(gradient: Tensor, alpha: Tensor, rows: list[Tensor], backend: str) -> Tensor:
    out, heads = (alpha * gradient).contiguous(), alpha.shape[1]
    pattern = Rows(*rows)._replace(index=torch.zeros_like(rows[1]))
    mean = _run("product", backend, pattern, out, out.new_ones(1, heads, 1), None, 1.0, 1.0)[..., 0]
    _run("score_gradient_", backend, pattern, out, alpha, mean, out.new_zeros(1, heads), mean, 1.0)
    return out


# fmt: off
@custom_op("thetasx::rectified", mutates_args=())
def rectified(
    here: Tensor, there: Tensor, probe: Tensor, rows: list[Tensor], columns: list[Tensor],
    slope: float, backend: str,
) -> Tensor:
    """out[e,h] = Σ_c probe[h,c] · LeakyReLU(here[j,h,c] + there[i,h,c]), for e = (j, i)."""
    return _run("rectified", backend, rows, here, there, probe, slope)


@custom_op("thetasx::slopes", mutates_args=())
def slopes(
    values: Tensor, here: Tensor, there: Tensor, rows: list[Tensor], slope: float, backend: str
) -> Tensor:
    """out[j,h,c] = Σ values[e,h] · LeakyReLU′(here[j,h,c] + there[i,h,c]) over row j."""
    return _run("slopes", backend, rows, values, here, there, slope)


@custom_op("thetasx::gated", mutates_args=())
def gated(
    here: Tensor, there: Tensor, x: Tensor, rows: list[Tensor], columns: list[Tensor], backend: str
) -> Tensor:
    """out[j,0,h,c] = Σ σ(here[j,h,c] + there[i,h,c]) · x[i,h,c] over row j. out[j,1] has σ′."""
    return _run("gated", backend, rows, here, there, x)
# fmt: on


softmax.register_fake(lambda scores, *_: scores.new_empty(scores.shape))
softmax_gradient.register_fake(lambda _, alpha, *rest: alpha.new_empty(alpha.shape))
rectified.register_fake(lambda a, b, c, rows, *_: a.new_empty(rows[1].shape[0], a.shape[1]))
slopes.register_fake(lambda _, here, *rest: here.new_empty(here.shape))
gated.register_fake(lambda here, *_: here.new_empty(here.shape[0], 2, *here.shape[1:]))


def softmax_of(scores: Tensor, rows: Rows, backend: str) -> Tensor:
    if modes.transformed():
        return plain.softmax(scores, rows)
    return softmax(scores, list(rows), backend)


def rectify(
    here: Tensor, there: Tensor, probe: Tensor, rows: Rows, columns: Rows, slope: float, where: str
) -> Tensor:
    if modes.transformed():
        return plain.rectified(rows, here, there, probe, slope)
    return rectified(here, there, probe, list(rows), list(columns), slope, where)


def gate(here: Tensor, there: Tensor, x: Tensor, rows: Rows, columns: Rows, backend: str) -> Tensor:
    if modes.transformed():
        return plain.gated(rows, here, there, x)[:, 0]
    return _Gate.apply(here, there, x, backend, *rows, *columns)


def _save_softmax(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output)
    _, ctx.rows, ctx.backend = inputs


def _softmax_backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    (alpha,) = ctx.saved_tensors
    if _plainly(gradient):
        return plain.softmax_gradient(Rows(*ctx.rows), gradient, alpha), [None] * 4, None
    return softmax_gradient(gradient, alpha, ctx.rows, ctx.backend), [None] * 4, None


def _save_rectified(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.rows, ctx.columns, ctx.slope, ctx.backend = inputs[3:]


def _rectified_backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    here, there, probe = ctx.saved_tensors

    def summed(values: Tensor, near: Tensor, far: Tensor, rows: list[Tensor]) -> Tensor:
        if _plainly(gradient):
            return plain.slopes(Rows(*rows), values, near, far, ctx.slope)
        return slopes(values, near, far, rows, ctx.slope, ctx.backend)

    of_here = summed(gradient, here, there, ctx.rows)
    of_there = summed(gradient.index_select(0, ctx.columns[3]), there, here, ctx.columns)
    # LeakyReLU(z) = z · LeakyReLU′(z), so the same sums give the probe's gradient.
    of_probe = (of_here * here).sum(0) + (of_there * there).sum(0)
    return of_here * probe, of_there * probe, of_probe, [None] * 4, [None] * 4, None, None


class _Gate(torch.autograd.Function):
    """The first half of `gated`. The second serves its gradient."""

    @staticmethod
    def forward(ctx: Any, here: Tensor, there: Tensor, x: Tensor, *rest: Any) -> Tensor:
        ctx.backend, ctx.rows, ctx.columns = rest[0], list(rest[1:5]), list(rest[5:])
        both = gated(here, there, x, ctx.rows, ctx.columns, ctx.backend)
        ctx.save_for_backward(here, there, x, both[:, 1].clone())
        return both[:, 0].clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        here, there, x, slope = ctx.saved_tensors
        if _plainly(gradient):
            slope = plain.gated(Rows(*ctx.rows), here, there, x)[:, 1]
            back = plain.gated(Rows(*ctx.columns), there, here, gradient)
        else:
            back = gated(there, here, gradient, ctx.columns, ctx.rows, ctx.backend)
        return gradient * slope, x * back[:, 1], back[:, 0], *[None] * 9


torch.library.register_autograd(softmax, _softmax_backward, setup_context=_save_softmax)
torch.library.register_autograd(rectified, _rectified_backward, setup_context=_save_rectified)
