"""The `torch.library` operators and their gradients.

An operator's schema can't hold a `Rows`, so each pattern travels as its four tensors: first
the rows, then the columns (the transposed pattern, which the gradient walks). Callers use `times`
and `attend`, which turn to `plain` under the transforms that the operators have no rules for.
"""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from unified.kernels import modes, plain
from unified.kernels.backends import run
from unified.kernels.rows import Rows
from unified.kernels.torch_backend import reordered


# fmt: off
def _product(
    values: Tensor, x: Tensor, add: Tensor | None, transposed_values: Tensor | None,
    starts: Tensor, index: Tensor, pieces: Tensor, order: Tensor,
    t_starts: Tensor, t_index: Tensor, t_pieces: Tensor, t_order: Tensor,
    scale: float, add_scale: float, backend: str,
) -> Tensor:
    """out[j,h,c] = scale · Σ values[e,h] · x[index[e],h,c] over row j, + add_scale · add[j,h,c]."""
    return run(
        "product", backend, x.device.type, Rows(starts, index, pieces, order),
        values.contiguous(), x.contiguous(), None if add is None else add.contiguous(),
        scale, add_scale,
    )


product = custom_op("thetasx::product", _product, mutates_args=())


@custom_op("thetasx::sampled", mutates_args=())
def sampled(
    left: Tensor, right: Tensor,
    starts: Tensor, index: Tensor, pieces: Tensor, order: Tensor,
    t_starts: Tensor, t_index: Tensor, t_pieces: Tensor, t_order: Tensor,
    backend: str,
) -> Tensor:
    """out[e,h] = Σ_c left[j,h,c] · right[i,h,c], for each entry e = (j, i)."""
    rows = Rows(starts, index, pieces, order)
    return run("sampled", backend, left.device.type, rows, left.contiguous(), right.contiguous())


@custom_op("thetasx::attention", mutates_args=())
def attention(
    source: Tensor, target: Tensor,
    starts: Tensor, index: Tensor, pieces: Tensor, order: Tensor,
    t_starts: Tensor, t_index: Tensor, t_pieces: Tensor, t_order: Tensor,
    slope: float, backend: str,
) -> Tensor:
    """out[e,h] = the softmax over row j of LeakyReLU(source[i,h] + target[j,h])."""
    return run(
        "attention", backend, source.device.type, Rows(starts, index, pieces, order),
        source.contiguous(), target.contiguous(), slope,
    )


@custom_op("thetasx::attention_gradient", mutates_args=())
def attention_gradient(
    gradient: Tensor, alpha: Tensor, source: Tensor, target: Tensor,
    starts: Tensor, index: Tensor, pieces: Tensor, order: Tensor,
    t_starts: Tensor, t_index: Tensor, t_pieces: Tensor, t_order: Tensor,
    slope: float, backend: str,
) -> tuple[Tensor, Tensor]:
    """The gradients of `attention`'s source and target. The scores are computed again."""
    where = backend, source.device.type
    rows, columns = Rows(starts, index, pieces, order), Rows(t_starts, t_index, t_pieces, t_order)

    def sums(pattern: Rows, values: Tensor, across: Tensor) -> Tensor:
        ones = across.new_ones(*across.shape, 1)
        return run("product", *where, pattern, values, ones, None, 1.0, 1.0).squeeze(2)

    scores = (alpha * gradient).contiguous()
    run(
        "score_gradient_", *where, rows, scores, alpha.contiguous(), sums(rows, scores, source),
        source.contiguous(), target.contiguous(), slope,
    )
    of_source = sums(columns, run("reordered", *where, columns, scores), target)
    return of_source, sums(rows, scores, source)
# fmt: on


@product.register_fake
def _(values: Tensor, x: Tensor, add: Any, transposed: Any, starts: Tensor, *rest: Any) -> Tensor:
    return x.new_empty(starts.shape[0] - 1, *x.shape[1:])


@sampled.register_fake
def _(left: Tensor, right: Tensor, starts: Tensor, index: Tensor, *rest: Any) -> Tensor:
    return left.new_empty(index.shape[0], left.shape[1])


@attention.register_fake
def _(source: Tensor, target: Tensor, starts: Tensor, index: Tensor, *rest: Any) -> Tensor:
    return source.new_empty(index.shape[0], source.shape[1])


@attention_gradient.register_fake
def _(gradient: Any, alpha: Any, source: Tensor, target: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return source.new_empty(source.shape), target.new_empty(target.shape)


def _transposed(
    values: Tensor, transposed: Tensor | None, x: Tensor, pattern: Any, scale: float, backend: str
) -> tuple[Any, ...]:
    """The arguments of the product with the transposed matrix."""
    rows, columns = Rows(*pattern[:4]), Rows(*pattern[4:])
    if transposed is None:
        transposed = reordered(columns, values)
    kept = None if values.requires_grad else values
    return transposed, x, None, kept, *columns, *rows, scale, 1.0, backend


def _save_product(ctx: Any, inputs: tuple[Any, ...], output: Tensor | None) -> None:
    values, x, add, transposed, *pattern, ctx.scale, ctx.add_scale, ctx.backend = inputs
    ctx.add_shape = None if add is None else add.shape
    ctx.save_for_backward(values, transposed, x if values.requires_grad else None, *pattern)


def _plain_product(values: Tensor, x: Tensor, add: Tensor | None, _: Any, *rest: Any) -> Tensor:
    return plain.product(Rows(*rest[:4]), values, x, add, *rest[8:10])


def _plain_sampled(left: Tensor, right: Tensor, *rest: Any) -> Tensor:
    return plain.sampled(Rows(*rest[:4]), left, right)


def _product_backward(ctx: Any, gradient: Tensor, multiply: Any = product) -> tuple[Any, ...]:
    values, transposed, x, *pattern = ctx.saved_tensors
    gradient = gradient.contiguous()
    sample: Any = sampled
    if modes.transformed(gradient):
        multiply, sample = _plain_product, _plain_sampled
    of_values = of_x = of_add = None
    if ctx.needs_input_grad[1]:
        if transposed is None and multiply is times and not torch.is_grad_enabled():
            # Nothing is tracing this or will differentiate it, so a bare kernel may do it.
            where = ctx.backend, values.device.type
            transposed = run("reordered", *where, Rows(*pattern[4:]), values.contiguous())
        of_x = multiply(*_transposed(values, transposed, gradient, pattern, ctx.scale, ctx.backend))
        del transposed
    if ctx.needs_input_grad[0]:
        of_values = scaled(sample(gradient, x, *pattern, ctx.backend), ctx.scale)
    if ctx.needs_input_grad[2]:
        of_add = scaled(gradient.sum_to_size(ctx.add_shape), ctx.add_scale)
    return of_values, of_x, of_add, *[None] * 12


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        _save_product(ctx, inputs, None)
        return _product(*inputs)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        return _product_backward(ctx, gradient, product if modes.traced() else times)


def times(*inputs: Any) -> Tensor:
    """`product`, past the dispatcher unless traced: on a small graph that costs more than it."""
    if modes.transformed():
        return _plain_product(*inputs)
    if modes.traced():
        return product(*inputs)
    return _Product.apply(*inputs) if torch.is_grad_enabled() else _product(*inputs)


def attend(source: Tensor, target: Tensor, *rest: Any) -> Tensor:
    """`attention`, under any transform."""
    if modes.transformed():
        return plain.attention(Rows(*rest[:4]), source, target, rest[8])
    return attention(source, target, *rest)


def sample(left: Tensor, right: Tensor, *rest: Any) -> Tensor:
    """`sampled`, under any transform."""
    return (_plain_sampled if modes.transformed() else sampled)(left, right, *rest)


def scaled(tensor: Tensor, scale: float) -> Tensor:
    return tensor if scale == 1.0 else tensor * scale


def _save_sampled(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.backend = inputs
    ctx.save_for_backward(*tensors)


def _sampled_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    left, right, *pattern = ctx.saved_tensors
    multiply = _plain_product if modes.transformed(gradient) else product
    # This one first, while there is room for its transposed copy of the gradient.
    of_right = multiply(*_transposed(gradient, None, left, pattern, 1.0, ctx.backend))
    of_left = multiply(gradient, right, None, None, *pattern, 1.0, 1.0, ctx.backend)
    return of_left, of_right, *[None] * 9


def _save_attention(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.slope, ctx.backend = inputs
    ctx.save_for_backward(output, *tensors)


def _attention_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    alpha, source, target, *pattern = ctx.saved_tensors
    given = gradient, alpha, source, target
    if torch.is_grad_enabled() or modes.transformed(gradient):  # for a second derivative too
        return *plain.attention_gradient(Rows(*pattern[:4]), *given, ctx.slope), *[None] * 10
    return *attention_gradient(*given, *pattern, ctx.slope, ctx.backend), *[None] * 10


torch.library.register_autograd(product, _product_backward, setup_context=_save_product)
torch.library.register_autograd(sampled, _sampled_backward, setup_context=_save_sampled)
torch.library.register_autograd(attention, _attention_backward, setup_context=_save_attention)
