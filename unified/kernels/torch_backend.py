"""The kernels in plain torch, for any device. `ops` and `pairs` define them."""

from __future__ import annotations

import contextlib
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


@contextlib.contextmanager
def quiet_sparse() -> Iterator[None]:
    """Without torch's notices about its own sparse tensors."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        yield


def _chunks(rows: Rows, x: Tensor) -> Iterator[slice]:
    step = max(1, CHUNK // max(1, x.shape[1] * x.shape[2]))
    return (slice(at, at + step) for at in range(0, len(rows.index), step))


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
        for part in _chunks(rows, x):
            terms = x.index_select(0, rows.index[part]).mul_(values[part, :, None])
            out.index_add_(0, owners[part], terms, alpha=scale)
    return out if add is None else out.add_(add, alpha=add_scale)


def as_heads(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`stacks.products` from a back end's `product`: the members are further heads or channels."""

    def products(
        rows: Rows, values: Tensor, x: Tensor, add: Tensor | None, scale: float, add_scale: float,
        transposed: bool,
    ) -> Tensor:  # fmt: skip
        axis = 1 if values.stride(0) else 2
        values = values.transpose(0, 1).flatten(1) if axis == 1 else values[0]
        values = values.index_select(0, rows.order) if transposed else values.contiguous()

        def folded(one: Tensor) -> Tensor:
            return one.movedim(0, axis).contiguous().flatten(axis, axis + 1)

        y = product(rows, values, folded(x), None if add is None else folded(add), scale, add_scale)
        return y.unflatten(axis, (len(x), x.shape[axis + 1])).movedim(axis, 0).contiguous()

    return products


products = as_heads(product)


def indexed(row: Tensor, column: Tensor, rows: int, columns: int) -> tuple[Rows, Rows, Tensor]:
    """These entries by row and by column; and for each in the first, which of these it is."""

    def starts(ordered: Tensor, count: int) -> Tensor:
        return torch.searchsorted(ordered, torch.arange(count + 1, device=row.device))

    place = (row.long() * columns + column).argsort(stable=True)
    row, column = row[place].long(), column[place].long()
    across, back = column.sort(stable=True)
    order = torch.empty_like(back).scatter_(0, back, torch.arange(len(back), device=row.device))
    both = (starts(row, rows), column, order), (starts(across, columns), row[back], back)
    own, transposed = (Rows.of(*(part.int() for part in one)) for one in both)
    return own, transposed, place.int()


def reordered(rows: Rows, values: Tensor) -> Tensor:
    """The values [entries, H] of the transposed pattern, in the order of these rows."""
    # torch picks single numbers several times faster than rows of one.
    return values.squeeze(1).index_select(0, rows.order).view(values.shape)


def sampled(rows: Rows, left: Tensor, right: Tensor) -> Tensor:
    out, owners = left.new_empty(len(rows.index), left.shape[1]), rows.owners()
    for part in _chunks(rows, left):
        terms = left.index_select(0, owners[part]).mul_(right.index_select(0, rows.index[part]))
        torch.sum(terms, 2, out=out[part])
    return out


def attention_gradient(rows: Rows, columns: Rows, *given: Any) -> tuple[Tensor, Tensor]:
    return plain.attention_gradient(rows, *given)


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


def _paired(rows: Rows, here: Tensor, there: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Some entries at a time: which, their rows, and the sum of what their two ends hold."""
    owners = rows.owners()
    for part in _chunks(rows, here):
        near, far = here.index_select(0, owners[part]), there.index_select(0, rows.index[part])
        yield part, owners[part], near.add_(far)


def rectified(rows: Rows, here: Tensor, there: Tensor, probe: Tensor, slope: float) -> Tensor:
    out = here.new_empty(len(rows.index), here.shape[1])
    for part, _, sums in _paired(rows, here, there):
        torch.sum(torch.nn.functional.leaky_relu_(sums, slope).mul_(probe), 2, out=out[part])
    return out


def slopes(rows: Rows, values: Tensor, here: Tensor, there: Tensor, slope: float) -> Tensor:
    out = torch.zeros_like(here)
    for part, owners, sums in _paired(rows, here, there):
        some = values[part, :, None]
        out.index_add_(0, owners, torch.where(sums > 0, some, some * slope))
    return out


def gated(rows: Rows, here: Tensor, there: Tensor, x: Tensor) -> Tensor:
    out = here.new_zeros(rows.count, 2, *here.shape[1:])
    for part, owners, sums in _paired(rows, here, there):
        terms = x.index_select(0, rows.index[part]).mul_(sums.sigmoid_())
        out.index_add_(0, owners, torch.stack([terms, terms * (1 - sums)], 1))
    return out


def dropout_mask(size: int, dtype: torch.dtype, rate: float, seed: int) -> Tensor:
    """Each number is 0 with probability `rate`, and else 1 / (1 − rate)."""
    mask, generator = torch.empty(size, dtype=dtype, device="cpu"), torch.Generator()
    return mask.bernoulli_(1 - rate, generator=generator.manual_seed(seed)).div_(1 - rate)


def dropped(x: Tensor, rates: Sequence[float], seeds: Sequence[int]) -> Tensor:
    """Each row of x, or its only one, under the `dropout_mask` of that row's rate and seed."""
    draws = zip(rates, seeds, strict=True)
    return x * torch.stack([dropout_mask(x.shape[1], x.dtype, *draw) for draw in draws])


def normalised(
    x: Tensor, weight: Tensor, bias: Tensor, eps: float,
    mean: Tensor, variance: Tensor, count: Tensor, momentum: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The ReLU of a batch norm in training; and each channel's mean and inverse spread."""
    y, *moments = torch.native_batch_norm(x, weight, bias, mean, variance, True, momentum, eps)
    count.add_(1)
    return y.relu_(), torch.stack(moments)


def norm_gradient(
    gradient: Tensor, x: Tensor, weight: Tensor, bias: Tensor, moments: Tensor
) -> tuple[Tensor, ...]:
    """Of `normalised`'s x, weight and bias."""
    unit = (x - moments[0]) * moments[1]
    passed = gradient * (unit * weight + bias > 0)
    of_weight, of_bias = (passed * unit).sum(0), passed.sum(0)
    return (
        (passed - (of_bias + unit * of_weight) / len(x)) * moments[1] * weight,
        of_weight,
        of_bias,
    )


def spans(table: Tensor, chosen: Tensor, total: int) -> tuple[Tensor, ...]:
    """`cuts.Taken` of the chosen columns of `table`: each graph's first item and count."""
    first, sizes = table.index_select(1, chosen)
    ends, every = sizes.cumsum(0), torch.arange(total, device=table.device)
    owner, shift = torch.searchsorted(ends, every, right=True), first + sizes - ends
    shift = torch.cat([shift, shift[:1]])
    return (every + shift[owner]) * (owner < len(chosen)), owner, shift


def blocks(starts: Tensor, ends: Tensor, *taken: Tensor) -> tuple[Tensor, ...]:
    """The `Rows` of a batch and of its transpose, from the `spans` of its vertices and entries.

    `starts` [vertices, 2] and `ends` [entries, 4] are the union's, the latter with both `index`
    and then both `order`. Entries past the batch's own are loops, dealt to the vertices past them.
    """
    vertex, vertex_owner, vertex_shift, entry, entry_owner, entry_shift = taken
    shifts = torch.stack([vertex_shift] * 2 + [entry_shift] * 2)
    starts, ends = (
        starts[vertex].T - shifts[2:, vertex_owner],
        ends[entry].T - shifts[:, entry_owner],
    )
    j, e = (torch.arange(len(one), device=one.device) for one in (vertex, entry))
    vertices, entries = ((one < shifts.shape[1] - 1).sum() for one in (vertex_owner, entry_owner))
    each = (len(e) - entries) // (len(j) - vertices).clamp(min=1) + 1
    loop, first = vertices + (e - entries) // each, entries + (j - vertices) * each
    ends = ends.where(e < entries, torch.stack([loop, loop, e, e])).int().contiguous()
    starts = starts.where(j < vertices, first.clamp(max=len(e)))
    starts = torch.nn.functional.pad(starts, (0, 1), value=len(e)).int().contiguous()
    pieces = torch.stack([j.int().expand(2, -1), starts[:, :-1], starts[:, 1:]], 2)
    return tuple(part for k in (0, 1) for part in (starts[k], ends[k], pieces[k], ends[2 + k]))
