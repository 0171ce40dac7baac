"""The sparse product, the sampled product and attention, as `torch.library` operators.

An operator's schema can't hold a `Rows`, so each pattern travels as its four tensors: first the
rows, then the columns (the transposed pattern, which the gradient walks). `pattern` names those
eight tensors, and `rest` an operator's remaining arguments in the order of its schema.

Callers use `times`, `attend` and `sample`, which turn to `plain` under the transforms that the
operators have no rules for. Unless they are traced, `times` and `attend` bypass the dispatcher,
which on a small graph costs more than the kernel.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from unified.kernels import modes, plain
from unified.kernels.backends import fuses, run
from unified.kernels.rows import Rows
from unified.kernels.torch_backend import reordered

# A signal of fewer bytes than this is taken to stay in the CPU's cache.
CACHE_BYTES = 2 << 20


def times(values: Tensor, x: Tensor, add: Tensor | None, *rest: Any) -> Tensor:
    """Return `product`, for rows of x and of add in any shape. `add` may be one row alone."""
    if modes.transformed():
        y = _plain_product(values, *in_heads(values, x, add), *rest)
    elif modes.traced():
        y = product(values, *in_heads(values, x, add), *rest)
    elif torch.is_grad_enabled():
        return _Product.apply(values, x, add, rest)
    else:
        return _direct_product(values, *in_heads(values, x, add), rest, x.shape[1:])
    return y.reshape(y.shape[0], *x.shape[1:])


def sample(left: Tensor, right: Tensor, *rest: Any) -> Tensor:
    """Return `sampled`, under any transform."""
    if modes.transformed():
        return _plain_sampled(left, right, *rest)
    return sampled(left, right, *rest)


def attend(source: Tensor, target: Tensor, *rest: Any) -> Tensor:
    """Return `attention`, under any transform."""
    if modes.transformed():
        *pattern, slope, _ = rest
        return plain.attention(_rows(pattern), source, target, slope)
    if modes.traced():
        return attention(source, target, *rest)
    return _Attention.apply(source, target, rest)


def in_heads(values: Tensor, x: Tensor, add: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Reshape x to [I, H, C] and add to [J or 1, H, C], for the H heads of `values`."""
    heads = values.shape[1]
    if x.dim() != 3 or x.shape[1] != heads:
        x = x.reshape(x.shape[0], heads, math.prod(x.shape[1:]) // (heads or 1))
    if add is not None and add.shape[1:] != x.shape[1:]:
        add = add.reshape(add.shape[0] if add.dim() > 1 else 1, *x.shape[1:])
    return x, add


def scaled(tensor: Tensor, scale: float) -> Tensor:
    return tensor if scale == 1.0 else tensor * scale


def _rows(pattern: Sequence[Tensor]) -> Rows:
    return Rows(*pattern[:4])


def _columns(pattern: Sequence[Tensor]) -> Rows:
    return Rows(*pattern[4:])


def _may_bypass_dispatcher() -> bool:
    """Say whether nothing traces this backward pass, and nothing will differentiate it."""
    return not (torch.is_grad_enabled() or modes.traced())


# The product.


def _product(
    values: Tensor,
    x: Tensor,
    add: Tensor | None,
    transposed_values: Tensor | None,
    starts: Tensor,
    index: Tensor,
    pieces: Tensor,
    order: Tensor,
    t_starts: Tensor,
    t_index: Tensor,
    t_pieces: Tensor,
    t_order: Tensor,
    scale: float,
    add_scale: float,
    backend: str,
) -> Tensor:
    """Multiply x by the sparse matrix of each head.

    out[j,h,c] = scale · Σ values[e,h] · x[index[e],h,c] over row j, + add_scale · add[j,h,c].
    """
    rows = Rows(starts, index, pieces, order)
    values, x = values.contiguous(), x.contiguous()
    add = None if add is None else add.contiguous()
    return run("product", backend, x.device.type, rows, values, x, add, scale, add_scale)


product = custom_op("thetasx::product", _product, mutates_args=())


@product.register_fake
def _(values: Tensor, x: Tensor, add: Any, transposed: Any, starts: Tensor, *rest: Any) -> Tensor:
    return x.new_empty(starts.shape[0] - 1, *x.shape[1:])


def _plain_product(values: Tensor, x: Tensor, add: Tensor | None, *rest: Any) -> Tensor:
    _, *pattern, scale, add_scale, _ = rest
    return plain.product(_rows(pattern), values, x, add, scale, add_scale)


def _direct_product(
    values: Tensor, x: Tensor, add: Tensor | None, rest: Sequence[Any], row_shape: Sequence[int]
) -> Tensor:
    """Return `product` with rows of this shape, by the fastest kernel and with no dispatcher."""
    _, *pattern, scale, add_scale, backend = rest
    if _suits_stack_kernel(x, pattern, backend):
        add = None if add is None else add.contiguous()[None]
        stack_of_one = values.contiguous()[None], x.contiguous()[None], add
        y = run("products", backend, "cpu", _rows(pattern), *stack_of_one, scale, add_scale, False)
    else:
        y = _product(values, x, add, *rest)
    # A view would refuse to be changed in place.
    return y.resize_(y.shape[-3], *row_shape)


def _suits_stack_kernel(x: Tensor, pattern: Sequence[Tensor], backend: str) -> bool:
    """Say whether the kernel for stacks is the faster, as it is for several heads in the cache.

    It makes the same sums and needs no reordered values, but it takes no row in pieces.
    """
    return (
        x.shape[1] >= 4
        and x.shape[2] > 1
        and x.is_cpu
        and x.nbytes < CACHE_BYTES
        and _rows(pattern).whole
        and _columns(pattern).whole
        and fuses("products", backend, "cpu")
    )


def _transposed_arguments(
    values: Tensor, transposed: Tensor | None, x: Tensor, pattern: Any, scale: float, backend: str
) -> tuple[Any, ...]:
    """Return the arguments with which `product` multiplies x by the transposed matrix."""
    rows, columns = _rows(pattern), _columns(pattern)
    if transposed is None:
        transposed = reordered(columns, values)
    constant_values = None if values.requires_grad else values
    return transposed, x, None, constant_values, *columns, *rows, scale, 1.0, backend


def _product_gradients(
    ctx: Any,
    gradient: Tensor,
    multiply: Callable[..., Tensor],
    dots: Callable[..., Tensor],
    values: Tensor,
    transposed: Tensor | None,
    x: Any,
    *pattern: Tensor,
) -> tuple[Tensor | None, ...]:
    """Return the gradients of a product's values, x and add.

    `multiply` and `dots` are the versions of `product` and `sampled` that compute them.
    """
    if modes.transformed(gradient):
        multiply, dots = _plain_product, _plain_sampled
    scale, backend, direct = ctx.scale, ctx.backend, multiply is _product
    grad_values = grad_x = grad_add = None
    if ctx.needs_input_grad[1]:
        columns = _columns(pattern)
        if direct and _suits_stack_kernel(gradient, pattern, backend):
            stack_of_one = values.contiguous()[None], gradient[None], None
            grad_x = run("products", backend, "cpu", columns, *stack_of_one, scale, 1.0, True)[0]
        else:
            if direct and transposed is None:
                device_type = values.device.type
                transposed = run("reordered", backend, device_type, columns, values.contiguous())
            grad_x = multiply(
                *_transposed_arguments(values, transposed, gradient, pattern, scale, backend)
            )
            del transposed  # to make room for the values' gradient, which is as large
    if ctx.needs_input_grad[0]:
        grad_values = scaled(dots(gradient, x, *pattern, backend), scale)
    if ctx.needs_input_grad[2]:
        grad_add = scaled(gradient.sum_to_size(ctx.add_shape), ctx.add_scale)
    return grad_values, grad_x, grad_add


def _save_product(ctx: Any, inputs: tuple[Any, ...], output: Tensor | None) -> None:
    values, x, add, transposed, *pattern, ctx.scale, ctx.add_scale, ctx.backend = inputs
    ctx.add_shape = None if add is None else add.shape
    ctx.save_for_backward(values, transposed, x if values.requires_grad else None, *pattern)


def _product_backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
    gradients = _product_gradients(ctx, gradient.contiguous(), product, sampled, *ctx.saved_tensors)
    return *gradients, *[None] * 12


torch.library.register_autograd(product, _product_backward, setup_context=_save_product)


class _Product(torch.autograd.Function):
    """The product and its gradients, with no dispatcher.

    It takes rows of any shape, since each view that autograd sees costs a third of a small product.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor, x: Tensor, add: Tensor | None, rest: Any) -> Tensor:
        ctx.transposed, *ctx.pattern, ctx.scale, ctx.add_scale, ctx.backend = rest
        ctx.input_shapes = x.shape, None if add is None else add.shape
        ctx.save_for_backward(values, x if values.requires_grad else None)
        signal, add = in_heads(values, x, add)
        ctx.add_shape = None if add is None else add.shape
        return _direct_product(values, signal, add, rest, x.shape[1:])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        values, x = ctx.saved_tensors
        x_shape, add_shape = ctx.input_shapes
        gradient, _ = in_heads(values, gradient.contiguous(), None)
        x = None if x is None else in_heads(values, x, None)[0]
        multiply, dots = (_product, _sampled) if _may_bypass_dispatcher() else (times, sampled)
        grad_values, grad_x, grad_add = _product_gradients(
            ctx, gradient, multiply, dots, values, ctx.transposed, x, *ctx.pattern
        )
        if grad_x is not None:
            grad_x = grad_x.reshape(x_shape)
        if grad_add is not None:
            grad_add = grad_add.reshape(add_shape)
        return grad_values, grad_x, grad_add, None


# The sampled product.


def _sampled(
    left: Tensor,
    right: Tensor,
    starts: Tensor,
    index: Tensor,
    pieces: Tensor,
    order: Tensor,
    t_starts: Tensor,
    t_index: Tensor,
    t_pieces: Tensor,
    t_order: Tensor,
    backend: str,
) -> Tensor:
    """Return out[e,h] = Σ_c left[j,h,c] · right[i,h,c], for each entry e = (j, i)."""
    rows = Rows(starts, index, pieces, order)
    return run("sampled", backend, left.device.type, rows, left.contiguous(), right.contiguous())


sampled = custom_op("thetasx::sampled", _sampled, mutates_args=())


@sampled.register_fake
def _(left: Tensor, right: Tensor, starts: Tensor, index: Tensor, *rest: Any) -> Tensor:
    return left.new_empty(index.shape[0], left.shape[1])


def _plain_sampled(left: Tensor, right: Tensor, *rest: Any) -> Tensor:
    *pattern, _ = rest
    return plain.sampled(_rows(pattern), left, right)


def _save_sampled(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.backend = inputs
    ctx.save_for_backward(*tensors)


def _sampled_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    left, right, *pattern = ctx.saved_tensors
    multiply = _plain_product if modes.transformed(gradient) else product
    # This one comes first, while there is room for its transposed copy of the gradient.
    grad_right = multiply(*_transposed_arguments(gradient, None, left, pattern, 1.0, ctx.backend))
    grad_left = multiply(gradient, right, None, None, *pattern, 1.0, 1.0, ctx.backend)
    return grad_left, grad_right, *[None] * 9


torch.library.register_autograd(sampled, _sampled_backward, setup_context=_save_sampled)


# Attention.


def _attention(
    source: Tensor,
    target: Tensor,
    starts: Tensor,
    index: Tensor,
    pieces: Tensor,
    order: Tensor,
    t_starts: Tensor,
    t_index: Tensor,
    t_pieces: Tensor,
    t_order: Tensor,
    slope: float,
    backend: str,
) -> Tensor:
    """Return out[e,h] = the softmax over row j of LeakyReLU(source[i,h] + target[j,h])."""
    rows = Rows(starts, index, pieces, order)
    source, target = source.contiguous(), target.contiguous()
    return run("attention", backend, source.device.type, rows, source, target, slope)


def _attention_gradient(
    gradient: Tensor,
    alpha: Tensor,
    source: Tensor,
    target: Tensor,
    starts: Tensor,
    index: Tensor,
    pieces: Tensor,
    order: Tensor,
    t_starts: Tensor,
    t_index: Tensor,
    t_pieces: Tensor,
    t_order: Tensor,
    slope: float,
    backend: str,
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `attention`'s source and target. The scores are computed again."""
    where = backend, source.device.type
    rows, columns = Rows(starts, index, pieces, order), Rows(t_starts, t_index, t_pieces, t_order)
    alpha, source, target = alpha.contiguous(), source.contiguous(), target.contiguous()
    if rows.whole and columns.whole and fuses("attention_gradient", *where):
        # It makes the same sums as the steps below, in one launch.
        tensors = gradient.contiguous(), alpha, source, target
        return run("attention_gradient", *where, rows, columns, *tensors, slope)
    ones = source.new_ones(max(len(source), len(target)), source.shape[1], 1)

    def row_sums(pattern: Rows, values: Tensor, column_count: int) -> Tensor:
        sums = run("product", *where, pattern, values, ones[:column_count], None, 1.0, 1.0)
        return sums.squeeze(2)

    scores = (alpha * gradient).contiguous()
    mean = row_sums(rows, scores, len(source))
    run("score_gradient_", *where, rows, scores, alpha, mean, source, target, slope)
    grad_source = row_sums(columns, run("reordered", *where, columns, scores), len(target))
    return grad_source, row_sums(rows, scores, len(source))


attention = custom_op("thetasx::attention", _attention, mutates_args=())
attention_gradient = custom_op("thetasx::attention_gradient", _attention_gradient, mutates_args=())


@attention.register_fake
def _(source: Tensor, target: Tensor, starts: Tensor, index: Tensor, *rest: Any) -> Tensor:
    return source.new_empty(index.shape[0], source.shape[1])


@attention_gradient.register_fake
def _(gradient: Any, alpha: Any, source: Tensor, target: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    return source.new_empty(source.shape), target.new_empty(target.shape)


def _attention_gradients(kernel: Any, gradient: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    """Run this version of `attention_gradient`, or `plain`'s if the result is differentiated."""
    if torch.is_grad_enabled() or modes.transformed(gradient):
        alpha, source, target, *pattern, slope, _ = arguments
        return plain.attention_gradient(_rows(pattern), gradient, alpha, source, target, slope)
    return kernel(gradient, *arguments)


def _save_attention(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.slope, ctx.backend = inputs
    ctx.save_for_backward(output, *tensors)


def _attention_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    arguments = *ctx.saved_tensors, ctx.slope, ctx.backend
    return *_attention_gradients(attention_gradient, gradient, *arguments), *[None] * 10


torch.library.register_autograd(attention, _attention_backward, setup_context=_save_attention)


class _Attention(torch.autograd.Function):
    """Attention and its gradients, with no dispatcher."""

    @staticmethod
    def forward(ctx: Any, source: Tensor, target: Tensor, rest: Any) -> Tensor:
        alpha = _attention(source, target, *rest)
        ctx.rest = rest
        ctx.save_for_backward(alpha, source, target)
        return alpha

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Any, ...]:
        kernel = _attention_gradient if _may_bypass_dispatcher() else attention_gradient
        return *_attention_gradients(kernel, gradient, *ctx.saved_tensors, *ctx.rest), None
