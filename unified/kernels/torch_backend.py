"""The kernels in plain torch, for any device. `ops`, `pairs` and `messages` define them."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from unified.kernels import plain
from unified.kernels.plain import attention as attention
from unified.kernels.rows import Rows

# Entries are gathered this many numbers at a time, never as a whole arcs × channels tensor.
CHUNK = 1 << 20
# The kernels for which `backends.fuses` is true.
FUSED: frozenset[str] = frozenset()


@contextlib.contextmanager
def quiet_sparse() -> Iterator[None]:
    """Silence torch's notices about its own sparse tensors."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        yield


def _chunks(rows: Rows, x: Tensor) -> Iterator[slice]:
    step = max(1, CHUNK // max(1, math.prod(x.shape[1:])))
    return (slice(start, start + step) for start in range(0, len(rows.index), step))


def product(
    rows: Rows, values: Tensor, x: Tensor, add: Tensor | None, scale: float, add_scale: float
) -> Tensor:
    out = x.new_zeros(rows.count, *x.shape[1:])
    # Entries may repeat a cell, and cuSPARSE refuses a matrix with more entries than cells. A
    # single column, which is how a row's values are summed, is nearly all repeats.
    as_matrix = len(x) > 1 and len(rows.index) <= rows.count * len(x)
    if as_matrix and x.shape[1] == 1 and x.numel():
        with quiet_sparse():
            matrix = torch.sparse_csr_tensor(
                rows.starts, rows.index, values[:, 0], (rows.count, len(x)), check_invariants=False
            )
        out[:, 0].addmm_(matrix, x[:, 0], alpha=scale)
    else:
        owners = rows.owners()
        for chunk in _chunks(rows, x):
            terms = x.index_select(0, rows.index[chunk]).mul_(values[chunk, :, None])
            out.index_add_(0, owners[chunk], terms, alpha=scale)
    return out if add is None else out.add_(add, alpha=add_scale)


def as_heads(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Make the kernel of `stacks.products` from a back end's `product`.

    The members become further heads or, if they share their values, further channels.
    """

    def products(
        rows: Rows,
        values: Tensor,
        x: Tensor,
        add: Tensor | None,
        scale: float,
        add_scale: float,
        transposed: bool,
    ) -> Tensor:
        if values.stride(0):
            axis, values = 1, values.transpose(0, 1).flatten(1)
        else:
            axis, values = 2, values[0]
        values = values.index_select(0, rows.order) if transposed else values.contiguous()

        def folded(signal: Tensor) -> Tensor:
            return signal.movedim(0, axis).contiguous().flatten(axis, axis + 1)

        y = product(rows, values, folded(x), None if add is None else folded(add), scale, add_scale)
        return y.unflatten(axis, (len(x), x.shape[axis + 1])).movedim(axis, 0).contiguous()

    return products


products = as_heads(product)


def indexed(row: Tensor, column: Tensor, rows: int, columns: int) -> tuple[Rows, Rows, Tensor]:
    """Index these entries by row and by column.

    The third result gives, for each entry of the index by row, its position among the arguments.
    """

    def starts(ordered: Tensor, count: int) -> Tensor:
        return torch.searchsorted(ordered, torch.arange(count + 1, device=row.device))

    place = (row.long() * columns + column).argsort(stable=True)
    row, column = row[place].long(), column[place].long()
    sorted_columns, t_order = column.sort(stable=True)
    positions = torch.arange(len(t_order), device=row.device)
    order = torch.empty_like(t_order).scatter_(0, t_order, positions)
    by_row = Rows.of(starts(row, rows).int(), column.int(), order.int())
    by_column = Rows.of(starts(sorted_columns, columns).int(), row[t_order].int(), t_order.int())
    return by_row, by_column, place.int()


def reordered(rows: Rows, values: Tensor) -> Tensor:
    """Put the values [entries, H] of the transposed pattern in the order of these rows."""
    # torch picks single numbers several times faster than rows of one.
    return values.squeeze(1).index_select(0, rows.order).view(values.shape)


def sampled(rows: Rows, left: Tensor, right: Tensor) -> Tensor:
    out, owners = left.new_empty(len(rows.index), left.shape[1]), rows.owners()
    for chunk in _chunks(rows, left):
        terms = left.index_select(0, owners[chunk]).mul_(right.index_select(0, rows.index[chunk]))
        torch.sum(terms, 2, out=out[chunk])
    return out


def attention_gradient(rows: Rows, columns: Rows, *arguments: Any) -> tuple[Tensor, Tensor]:
    return plain.attention_gradient(rows, *arguments)


def score_gradient_(
    rows: Rows,
    out: Tensor,
    alpha: Tensor,
    mean: Tensor,
    source: Tensor,
    target: Tensor,
    slope: float,
) -> None:
    """Turn `out` = alpha · gradient, whose row sums are `mean`, into the scores' gradient."""
    owners = rows.owners()
    out.addcmul_(alpha, mean[owners], value=-1)
    torch.where(source[rows.index] + target[owners] > 0, out, out * slope, out=out)


def _end_sums(rows: Rows, target: Tensor, source: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Yield the entries in chunks: their slice, their rows, and target[j] + source[i] for each."""
    owners = rows.owners()
    for chunk in _chunks(rows, target):
        sums = target.index_select(0, owners[chunk])
        yield chunk, owners[chunk], sums.add_(source.index_select(0, rows.index[chunk]))


def rectified(rows: Rows, target: Tensor, source: Tensor, probe: Tensor, slope: float) -> Tensor:
    out = target.new_empty(len(rows.index), target.shape[1])
    for chunk, _, sums in _end_sums(rows, target, source):
        torch.sum(torch.nn.functional.leaky_relu_(sums, slope).mul_(probe), 2, out=out[chunk])
    return out


def slopes(rows: Rows, values: Tensor, target: Tensor, source: Tensor, slope: float) -> Tensor:
    out = torch.zeros_like(target)
    for chunk, owners, sums in _end_sums(rows, target, source):
        weights = values[chunk, :, None]
        out.index_add_(0, owners, torch.where(sums > 0, weights, weights * slope))
    return out


def gated(rows: Rows, target: Tensor, source: Tensor, x: Tensor) -> Tensor:
    out = target.new_zeros(rows.count, 2, *target.shape[1:])
    for chunk, owners, sums in _end_sums(rows, target, source):
        terms = x.index_select(0, rows.index[chunk]).mul_(sums.sigmoid_())
        out.index_add_(0, owners, torch.stack([terms, terms * (1 - sums)], 1))
    return out


def rectified_sums(rows: Rows, x: Tensor, terms: Tensor) -> Tensor:
    out, owners = x.new_zeros(rows.count, x.shape[1]), rows.owners()
    for chunk in _chunks(rows, x):
        sums = x.index_select(0, rows.index[chunk]).add_(terms[chunk])
        out.index_add_(0, owners[chunk], sums.relu_())
    return out


def rectified_gradient_(columns: Rows, gradient: Tensor, x: Tensor, terms: Tensor) -> Tensor:
    """Return the gradient of `rectified_sums` by x, and turn `terms` into their own gradient."""
    out, owners = torch.zeros_like(x), columns.owners()
    for chunk in _chunks(columns, x):
        entries = columns.order[chunk].long()
        sums = x.index_select(0, owners[chunk]).add_(terms.index_select(0, entries))
        passed = gradient.index_select(0, columns.index[chunk]).masked_fill_(sums <= 0, 0)
        out.index_add_(0, owners[chunk], passed)
        terms.index_copy_(0, entries, passed)
    return out


def projected_sums(rows: Rows, x: Tensor, features: Tensor, projection: Tensor) -> Tensor:
    terms = features.view(len(projection), -1, features.shape[1]) @ projection
    return rectified_sums(rows, x, terms.flatten(0, 1))


def projected_gradients(
    columns: Rows, gradient: Tensor, x: Tensor, features: Tensor, projection: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the gradients of `projected_sums` by x and by the projection."""
    in_blocks = features.view(len(projection), -1, features.shape[1])
    terms = in_blocks @ projection
    grad_x = rectified_gradient_(columns, gradient, x, terms.flatten(0, 1))
    return grad_x, in_blocks.mT @ terms


def dropout_mask(size: int, dtype: torch.dtype, rate: float, seed: int) -> Tensor:
    """Draw a mask whose numbers are 0 with probability `rate`, and else 1 / (1 − rate)."""
    mask, generator = torch.empty(size, dtype=dtype, device="cpu"), torch.Generator()
    return mask.bernoulli_(1 - rate, generator=generator.manual_seed(seed)).div_(1 - rate)


def dropped(x: Tensor, rates: Sequence[float], seeds: Sequence[int]) -> Tensor:
    """Multiply each row of x, or its only one, by the `dropout_mask` of each rate and seed."""
    draws = zip(rates, seeds, strict=True)
    return x * torch.stack([dropout_mask(x.shape[1], x.dtype, *draw) for draw in draws])


def normalised(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    eps: float,
    mean: Tensor,
    variance: Tensor,
    count: Tensor,
    momentum: float,
) -> tuple[Tensor, Tensor]:
    """Return the ReLU of a batch norm in training, and each channel's mean and 1 / deviation.

    It updates the running `mean`, `variance` and `count` in place.
    """
    y, *moments = torch.native_batch_norm(x, weight, bias, mean, variance, True, momentum, eps)
    count.add_(1)
    return y.relu_(), torch.stack(moments)


def norm_gradient(
    gradient: Tensor, x: Tensor, weight: Tensor, bias: Tensor, moments: Tensor
) -> tuple[Tensor, ...]:
    """Return the gradients of `normalised`'s x, weight and bias."""
    mean, inverse_deviation = moments
    standardised = (x - mean) * inverse_deviation
    passed = gradient * (standardised * weight + bias > 0)
    grad_weight, grad_bias = (passed * standardised).sum(0), passed.sum(0)
    centred = passed - (grad_bias + standardised * grad_weight) / len(x)
    return centred * inverse_deviation * weight, grad_weight, grad_bias


def stacked_normalised(
    x: Tensor,
    rows: Tensor,
    weight: Tensor,
    bias: Tensor,
    eps: float,
    mean: Tensor,
    variance: Tensor,
    count: Tensor,
    momentum: float,
) -> tuple[Tensor, Tensor]:
    """Return each member's `normalised` of its first `rows` rows. The others become 0."""
    y, moments = torch.zeros_like(x), x.new_empty(len(x), 2, x.shape[2])
    for m, end in enumerate(rows.tolist()):
        y[m, :end], moments[m] = normalised(
            x[m, :end], weight[m], bias[m], eps, mean[m], variance[m], count[m], momentum
        )
    return y, moments


def stacked_norm_gradient(
    gradient: Tensor, x: Tensor, rows: Tensor, weight: Tensor, bias: Tensor, moments: Tensor
) -> tuple[Tensor, ...]:
    """Return the gradients of `stacked_normalised`'s x, weight and bias."""
    grad_x, grad_weight, grad_bias = map(torch.zeros_like, (x, weight, bias))
    for m, end in enumerate(rows.tolist()):
        grad_x[m, :end], grad_weight[m], grad_bias[m] = norm_gradient(
            gradient[m, :end], x[m, :end], weight[m], bias[m], moments[m]
        )
    return grad_x, grad_weight, grad_bias


def spans(table: Tensor, chosen: Tensor, total: int) -> tuple[Tensor, ...]:
    """Return the fields of `batches.Taken` for the chosen graphs, padded to `total` items.

    `table` [2, graphs] holds each graph's first item and its number of items. With `chosen`
    [members, graphs], each result has that first axis too.
    """
    if chosen.dim() == 2:
        return torch.vmap(spans, (None, 0, None))(table, chosen, total)
    first, sizes = table.index_select(1, chosen)
    ends, items = sizes.cumsum(0), torch.arange(total, device=table.device)
    # Under vmap the sum gives each member its own items, which `searchsorted` wants contiguous.
    owner = torch.searchsorted(ends, items + ends.new_zeros(()), right=True)
    shift = first + sizes - ends
    shift = torch.cat([shift, shift[:1]])
    is_real = owner < len(chosen)
    return (items + shift[owner]) * is_real, owner, shift


def blocks(starts: Tensor, ends: Tensor, *taken: Tensor) -> tuple[Tensor, ...]:
    """Return the `Rows` of a batch and of its transpose, as eight tensors.

    `taken` are the `spans` of its vertices and of its entries. `starts` [vertices, 2] and `ends`
    [entries, 4] are the union's, the latter with both `index` and then both `order`. Entries past
    the batch's own are loops, which are dealt out to the vertices past its own. If `taken` have an
    axis of members, so have the results.
    """
    if taken[0].dim() == 2:
        return torch.vmap(lambda *of_member: blocks(starts, ends, *of_member))(*taken)
    vertex, vertex_owner, vertex_shift, entry, entry_owner, entry_shift = taken
    shifts = torch.stack([vertex_shift, vertex_shift, entry_shift, entry_shift])
    starts = starts[vertex].T - shifts[2:, vertex_owner]
    ends = ends[entry].T - shifts[:, entry_owner]

    j = torch.arange(len(vertex), device=vertex.device)
    e = torch.arange(len(entry), device=entry.device)
    graphs = shifts.shape[1] - 1  # the last owner is the padding
    real_vertices, real_entries = (vertex_owner < graphs).sum(), (entry_owner < graphs).sum()
    loops_per_vertex = (len(e) - real_entries) // (len(j) - real_vertices).clamp(min=1) + 1
    loop_vertex = real_vertices + (e - real_entries) // loops_per_vertex
    first_loop = real_entries + (j - real_vertices) * loops_per_vertex

    loops = torch.stack([loop_vertex, loop_vertex, e, e])
    ends = ends.where(e < real_entries, loops).int().contiguous()
    starts = starts.where(j < real_vertices, first_loop.clamp(max=len(e)))
    starts = torch.nn.functional.pad(starts, (0, 1), value=len(e)).int().contiguous()
    pieces = torch.stack([j.int().expand(2, -1), starts[:, :-1], starts[:, 1:]], 2)
    return starts[0], ends[0], pieces[0], ends[2], starts[1], ends[1], pieces[1], ends[3]
