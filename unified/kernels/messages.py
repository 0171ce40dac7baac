"""GINE's sum of ReLU(x[i] + a term for each entry), which keeps no tensor of entries × channels.

An entry's term is its `features` times a `projection` or, without one, those features. The terms
are made for the sum, and again for its gradient, which is written over them. As in `ops`, `plain`
stands in under a transform or for a second derivative, and only a trace goes by the dispatcher.
"""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from unified.kernels import modes, plain
from unified.kernels.backends import run
from unified.kernels.dense import affine
from unified.kernels.rows import Rows


def rectified_sums(
    x: Tensor, features: Tensor, projection: Tensor | None, rows: Rows, columns: Rows, backend: str
) -> Tensor:
    """Return out[j,c] = Σ ReLU(x[i,c] + terms[e,c]) over the entries e = (j, i) of row j.

    `projection` is [runs, D, C]: the entries lie in so many equal runs, as those of a stack's
    members do, and each run has its own matrix.
    """
    if modes.transformed():
        return plain.rectified_sums(rows, x, _terms(features, projection))
    return _RectifiedSums.apply(x, features, projection, backend, *rows, *columns)


def _in_runs(values: Tensor, projection: Tensor) -> Tensor:
    """Give values [entries, …] a first axis for the runs of the projection."""
    return values.reshape(len(projection), len(values) // len(projection), values.shape[1])


def _terms(features: Tensor, projection: Tensor | None) -> Tensor:
    if projection is None:
        return features
    if len(projection) == 1:
        return affine(features, projection[0])
    return (_in_runs(features, projection) @ projection).flatten(0, 1)


def _sums(
    x: Tensor, features: Tensor, projection: Tensor | None, rows: list[Tensor], backend: str
) -> Tensor:
    terms = _terms(features, projection).contiguous()
    return run("rectified_sums", backend, x.device.type, Rows(*rows), x.contiguous(), terms)


def _gradients(
    gradient: Tensor,
    x: Tensor,
    features: Tensor,
    projection: Tensor | None,
    columns: list[Tensor],
    backend: str,
) -> tuple[Tensor, Tensor]:
    """Return the gradients of x and of the terms."""
    if projection is None:
        terms = features.clone(memory_format=torch.contiguous_format)
    else:
        terms = _terms(features, projection)
    tensors = gradient.contiguous(), x.contiguous(), terms
    return run("rectified_gradient_", backend, x.device.type, Rows(*columns), *tensors), terms


sums = custom_op("thetasx::rectified_sums", _sums, mutates_args=())
gradients = custom_op("thetasx::rectified_gradients", _gradients, mutates_args=())


@sums.register_fake
def _(x: Tensor, features: Tensor, projection: Any, rows: list[Tensor], backend: str) -> Tensor:
    return x.new_empty(rows[0].shape[0] - 1, x.shape[1])


@gradients.register_fake
def _(gradient: Tensor, x: Tensor, features: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), x.new_empty(features.shape[0], x.shape[1])


class _RectifiedSums(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, features: Tensor, projection: Tensor | None, *rest: Any
    ) -> Tensor:
        ctx.backend, ctx.rows, ctx.columns = rest[0], list(rest[1:5]), list(rest[5:])
        ctx.save_for_backward(x, features, projection)
        return (sums if modes.traced() else _sums)(x, features, projection, ctx.rows, ctx.backend)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        x, features, projection = ctx.saved_tensors
        if torch.is_grad_enabled() or modes.transformed(gradient):
            terms = _terms(features.detach(), None if projection is None else projection.detach())
            grad_x, grad_terms = plain.rectified_gradients(Rows(*ctx.rows), gradient, x, terms)
        else:
            compute = gradients if modes.traced() else _gradients
            grad_x, grad_terms = compute(
                gradient, x, features, projection, ctx.columns, ctx.backend
            )
        if projection is None:
            return grad_x, grad_terms, *[None] * 10
        grad_terms, grad_features, grad_projection = _in_runs(grad_terms, projection), None, None
        if ctx.needs_input_grad[1]:
            grad_features = (grad_terms @ projection.mT).reshape(features.shape)
        if ctx.needs_input_grad[2]:
            grad_projection = _in_runs(features, projection).mT @ grad_terms
        return grad_x, grad_features, grad_projection, *[None] * 9
