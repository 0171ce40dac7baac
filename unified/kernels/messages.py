"""GINE's sum of ReLU(x[i] + a term for each entry), which keeps no tensor of entries × channels.

An entry's term is its `features` times a `projection` or, without one, those features. The terms
are made for the sum, and again for its gradient, which is written over them. Of a few features,
Numba's kernels make each term as they need it, and never hold them all. As in `ops`, `plain` stands
in under a transform or for a second derivative, and only a trace goes by the dispatcher.
"""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from unified.kernels import modes, plain
from unified.kernels.backends import fuses, run
from unified.kernels.dense import affine
from unified.kernels.rows import Rows

# With more features than this, the terms come from one dense product.
FEW_FEATURES = 32


def rectified_sums(
    x: Tensor, features: Tensor, projection: Tensor | None, rows: Rows, columns: Rows, backend: str
) -> Tensor:
    """Return out[j,c] = Σ ReLU(x[i,c] + terms[e,c]) over the entries e = (j, i) of row j.

    `projection` is [blocks, D, C]: the pattern has so many diagonal blocks of one size, as a
    stack's does, and each block has its own matrix.
    """
    if modes.transformed():
        return plain.rectified_sums(rows, x, _terms(features, projection))
    return _RectifiedSums.apply(x, features, projection, backend, *rows, *columns)


def _in_blocks(values: Tensor, projection: Tensor) -> Tensor:
    """Give values [entries, …] a first axis for the blocks of the projection."""
    return values.reshape(len(projection), len(values) // len(projection), values.shape[1])


def _terms(features: Tensor, projection: Tensor | None) -> Tensor:
    if projection is None:
        return features
    if len(projection) == 1:
        return affine(features, projection[0])
    return (_in_blocks(features, projection) @ projection).flatten(0, 1)


def _projects_in_kernel(projection: Tensor | None, backend: str) -> bool:
    if projection is None or projection.shape[1] > FEW_FEATURES:
        return False
    return fuses("projected_sums", backend, projection.device.type)


def _run(kernel: str, backend: str, pattern: list[Tensor], *tensors: Any) -> Any:
    contiguous = [tensor.contiguous() for tensor in tensors]
    return run(kernel, backend, tensors[0].device.type, Rows(*pattern), *contiguous)


def _sums(
    x: Tensor, features: Tensor, projection: Tensor | None, rows: list[Tensor], backend: str
) -> Tensor:
    if _projects_in_kernel(projection, backend):
        return _run("projected_sums", backend, rows, x, features, projection)
    return _run("rectified_sums", backend, rows, x, _terms(features, projection))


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
        terms = _terms(features, projection).contiguous()
    return _run("rectified_gradient_", backend, columns, gradient, x, terms), terms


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
        tensors = gradient, x, features, projection
        if torch.is_grad_enabled() or modes.transformed(gradient):
            terms = _terms(features.detach(), None if projection is None else projection.detach())
            grad_x, grad_terms = plain.rectified_gradients(Rows(*ctx.rows), gradient, x, terms)
        elif modes.traced():
            grad_x, grad_terms = gradients(*tensors, ctx.columns, ctx.backend)
        elif _projects_in_kernel(projection, ctx.backend) and not ctx.needs_input_grad[1]:
            grad_x, grad_projection = _run(
                "projected_gradients", ctx.backend, ctx.columns, *tensors
            )
            return grad_x, None, grad_projection, *[None] * 9
        else:
            grad_x, grad_terms = _gradients(*tensors, ctx.columns, ctx.backend)
        if projection is None:
            return grad_x, grad_terms, *[None] * 10
        grad_terms, grad_features, grad_projection = _in_blocks(grad_terms, projection), None, None
        if ctx.needs_input_grad[1]:
            grad_features = (grad_terms @ projection.mT).reshape(features.shape)
        if ctx.needs_input_grad[2]:
            grad_projection = _in_blocks(features, projection).mT @ grad_terms
        return grad_x, grad_features, grad_projection, *[None] * 9
