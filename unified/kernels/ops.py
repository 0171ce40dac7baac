"""The `torch.library` operators and their gradients.

An operator's schema can't hold a `Rows`, so each pattern travels as its four tensors: first
the rows, then the columns (the transposed pattern, which the gradient walks). Callers use `times`,
`attend` and `sample`, which turn to `plain` under the transforms that the operators have no rules
for. Unless traced, the first two go past the dispatcher, which on a small graph costs more than the
kernel.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from unified.kernels import modes, plain
from unified.kernels.backends import named, run
from unified.kernels.rows import Rows
from unified.kernels.torch_backend import reordered

CACHED = 2 << 20  # bytes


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


def _sampled(
    left: Tensor, right: Tensor,
    starts: Tensor, index: Tensor, pieces: Tensor, order: Tensor,
    t_starts: Tensor, t_index: Tensor, t_pieces: Tensor, t_order: Tensor,
    backend: str,
) -> Tensor:
    """out[e,h] = Σ_c left[j,h,c] · right[i,h,c], for each entry e = (j, i)."""
    rows = Rows(starts, index, pieces, order)
    return run("sampled", backend, left.device.type, rows, left.contiguous(), right.contiguous())


def _attention(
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


def _attention_gradient(
    gradient: Tensor, alpha: Tensor, source: Tensor, target: Tensor,
    starts: Tensor, index: Tensor, pieces: Tensor, order: Tensor,
    t_starts: Tensor, t_index: Tensor, t_pieces: Tensor, t_order: Tensor,
    slope: float, backend: str,
) -> tuple[Tensor, Tensor]:
    """The gradients of `attention`'s source and target. The scores are computed again."""
    where = backend, source.device.type
    rows, columns = Rows(starts, index, pieces, order), Rows(t_starts, t_index, t_pieces, t_order)

    if rows.whole and columns.whole and named(*where) == "numba":  # the same sums, in one launch
        given = (one.contiguous() for one in (gradient, alpha, source, target))
        return run("attention_gradient", *where, rows, columns, *given, slope)
    ones = source.new_ones(max(len(source), len(target)), source.shape[1], 1)

    def sums(pattern: Rows, values: Tensor, across: Tensor) -> Tensor:
        given = values, ones[: len(across)], None, 1.0, 1.0
        return run("product", *where, pattern, *given).squeeze(2)

    scores = (alpha * gradient).contiguous()
    run(
        "score_gradient_", *where, rows, scores, alpha.contiguous(), sums(rows, scores, source),
        source.contiguous(), target.contiguous(), slope,
    )
    of_source = sums(columns, run("reordered", *where, columns, scores), target)
    return of_source, sums(rows, scores, source)
# fmt: on


product = custom_op("thetasx::product", _product, mutates_args=())
sampled = custom_op("thetasx::sampled", _sampled, mutates_args=())
attention = custom_op("thetasx::attention", _attention, mutates_args=())
attention_gradient = custom_op("thetasx::attention_gradient", _attention_gradient, mutates_args=())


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


def _product_backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    return *_gradients(ctx, gradient.contiguous(), product, sampled, *ctx.saved_tensors), *[
        None
    ] * 12


def _gradients(
    ctx: Any, gradient: Tensor, multiply: Any, sample: Any,
    values: Tensor, transposed: Tensor | None, x: Any, *pattern: Tensor,
) -> tuple[Tensor | None, ...]:  # fmt: skip
    """Of a product's values, x and add."""
    if modes.transformed(gradient):
        multiply, sample = _plain_product, _plain_sampled
    of_values = of_x = of_add = None
    if (
        ctx.needs_input_grad[1]
        and multiply is _product
        and _abreast(gradient, pattern, ctx.backend)
    ):
        given = values.contiguous()[None], gradient[None], None, ctx.scale, 1.0, True
        of_x = run("products", ctx.backend, "cpu", Rows(*pattern[4:]), *given)[0]
    elif ctx.needs_input_grad[1]:
        if transposed is None and multiply is _product:
            where = ctx.backend, values.device.type
            transposed = run("reordered", *where, Rows(*pattern[4:]), values.contiguous())
        of_x = multiply(*_transposed(values, transposed, gradient, pattern, ctx.scale, ctx.backend))
        del transposed
    if ctx.needs_input_grad[0]:
        of_values = scaled(sample(gradient, x, *pattern, ctx.backend), ctx.scale)
    if ctx.needs_input_grad[2]:
        of_add = scaled(gradient.sum_to_size(ctx.add_shape), ctx.add_scale)
    return of_values, of_x, of_add


def _abreast(x: Tensor, pattern: Sequence[Tensor], backend: str) -> bool:
    """Whether the kernel of a stack is the faster, as it is for several heads in the cache.

    It makes the same sums, needs no reordered values, and takes no row in pieces.
    """
    suits = x.shape[1] >= 4 and x.shape[2] > 1 and x.is_cpu and x.nbytes < CACHED
    whole = suits and Rows(*pattern[:4]).whole and Rows(*pattern[4:8]).whole
    return whole and named(backend, "cpu") == "numba"


def _bare() -> bool:
    """On the way back: whether nothing is tracing this or will differentiate it."""
    return not (torch.is_grad_enabled() or modes.traced())


def in_heads(values: Tensor, x: Tensor, add: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """x as [I, H, C], and add as [J or 1, H, C]."""
    heads = values.shape[1]
    if x.dim() != 3 or x.shape[1] != heads:
        x = x.reshape(x.shape[0], heads, math.prod(x.shape[1:]) // (heads or 1))
    if add is not None and add.shape[1:] != x.shape[1:]:
        add = add.reshape(add.shape[0] if add.dim() > 1 else 1, *x.shape[1:])
    return x, add


class _Product(torch.autograd.Function):
    """It takes any shapes, since each view that autograd sees costs a third of a small product."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, x: Tensor, add: Tensor | None, rest: Any) -> Tensor:
        ctx.transposed, *ctx.pattern, ctx.scale, ctx.add_scale, ctx.backend = rest
        ctx.shapes = x.shape, None if add is None else add.shape
        ctx.save_for_backward(values, x if values.requires_grad else None)
        signal, add = in_heads(values, x, add)
        ctx.add_shape = None if add is None else add.shape
        if _abreast(signal, ctx.pattern, ctx.backend):
            given = (
                one if one is None else one.contiguous()[None] for one in (values, signal, add)
            )
            y = run("products", ctx.backend, "cpu", Rows(*rest[1:5]), *given, *rest[9:11], False)
        else:
            y = _product(values, signal, add, *rest)
        # A view would refuse to be changed in place.
        return y.resize_(y.shape[-3], *x.shape[1:])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        (values, x), (shape, add_shape) = ctx.saved_tensors, ctx.shapes
        gradient, x = in_heads(values, gradient.contiguous(), x)
        kernels = (_product, _sampled) if _bare() else (times, sampled)
        saved: list[Any] = [values, ctx.transposed, x, *ctx.pattern]
        of_values, of_x, of_add = _gradients(ctx, gradient, *kernels, *saved)
        of_add = of_add if of_add is None else of_add.reshape(add_shape)
        return of_values, of_x if of_x is None else of_x.reshape(shape), of_add, None


def times(values: Tensor, x: Tensor, add: Tensor | None, *rest: Any) -> Tensor:
    """`product`, where a row of x or of add may have any shape. A single one may stand as it is."""
    if not (modes.transformed() or modes.traced()):
        return _Product.apply(values, x, add, rest)
    multiply = _plain_product if modes.transformed() else product
    y = multiply(values, *in_heads(values, x, add), *rest)
    return y.reshape(y.shape[0], *x.shape[1:])


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, source: Tensor, target: Tensor, rest: Any) -> Tensor:
        ctx.rest = rest
        ctx.save_for_backward(alpha := _attention(source, target, *rest), source, target)
        return alpha

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        kernel = _attention_gradient if _bare() else attention_gradient
        return *_score_gradients(kernel, gradient, *ctx.saved_tensors, *ctx.rest), None


def attend(source: Tensor, target: Tensor, *rest: Any) -> Tensor:
    if modes.transformed():
        return plain.attention(Rows(*rest[:4]), source, target, rest[8])
    return (
        attention(source, target, *rest)
        if modes.traced()
        else _Attention.apply(source, target, rest)
    )


def sample(left: Tensor, right: Tensor, *rest: Any) -> Tensor:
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
    given = gradient, *ctx.saved_tensors, ctx.slope, ctx.backend
    return *_score_gradients(attention_gradient, *given), *[None] * 10


def _score_gradients(kernel: Any, *given: Any) -> tuple[Tensor, Tensor]:
    """From the arguments of `attention_gradient`."""
    if torch.is_grad_enabled() or modes.transformed(given[0]):  # for a second derivative too
        gradient, alpha, source, target, *rest = given
        return plain.attention_gradient(Rows(*rest[:4]), gradient, alpha, source, target, rest[8])
    return kernel(*given)


torch.library.register_autograd(product, _product_backward, setup_context=_save_product)
torch.library.register_autograd(sampled, _sampled_backward, setup_context=_save_sampled)
torch.library.register_autograd(attention, _attention_backward, setup_context=_save_attention)
