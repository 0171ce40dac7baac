"""The kernels for the CPU, threaded and vectorised. `ops`, `pairs` and `messages` define them.

Workers take blocks of pieces in turn. Each piece is summed by one worker in a fixed order, so a
result doesn't depend on the number of threads. Numba compiles on first use and keeps the code.

The compiled functions take flat arrays. In them, `at` is an offset into an array, `last` is the
last entry, and `n` is the number of heads as an unsigned integer: an unsigned index spares Numba
its check for a negative one.
"""

# Numba supplies the first argument of an intrinsic, and fills `config` at run time.
# mypy: disable-error-code="call-arg, attr-defined"
from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from unified.kernels import pages, simd
from unified.kernels.numba_batches import blocks as blocks
from unified.kernels.numba_batches import indexed as indexed
from unified.kernels.numba_batches import spans as spans
from unified.kernels.numba_dense import dropout_mask as dropout_mask
from unified.kernels.numba_dense import dropped as dropped
from unified.kernels.numba_dense import norm_gradient as norm_gradient
from unified.kernels.numba_dense import normalised as normalised
from unified.kernels.numba_dense import stacked_norm_gradient as stacked_norm_gradient
from unified.kernels.numba_dense import stacked_normalised as stacked_normalised
from unified.kernels.numba_launch import Array, Kernel, array, kernel, launch, numbers, threads
from unified.kernels.rows import Rows

# The kernels for which `backends.fuses` is true.
FUSED = frozenset({"products", "attention_gradient", "projected_sums"})
# A sum over all entries is made in about so many parts, whatever the number of threads.
PARTS = 64


def _run(function: Kernel, rows: Rows, *arguments: Any) -> None:
    """Launch a kernel that takes the workers, the block size, the pieces and the index first."""
    workers = threads()
    block = min(max(rows.pieces.shape[0] // (8 * workers), 1), 256)
    flat = [array(value) if isinstance(value, Tensor) else value for value in arguments]
    launch(function, workers, block, rows.pieces.numpy(), rows.index.numpy(), *flat)


def product(
    rows: Rows, values: Tensor, x: Tensor, add: Tensor | None, scale: float, add_scale: float
) -> Tensor:
    _, heads, channels = x.shape
    count, signal = rows.count, array(x)
    out = pages.empty(x, count, heads, channels)
    absent = signal[:0]  # an empty array has the type of a full one, so one compilation serves
    spare_count = rows.pieces.shape[0] - count
    spare: Any = x.new_empty(spare_count, heads, channels) if spare_count else absent
    add_step = heads * channels if add is not None and add.shape[0] > 1 else 0
    addend = absent if add is None else add
    scales = numbers(x, scale, add_scale)
    _run(
        _product, rows, values, signal, addend, add_step, scales, out, spare, count, heads, channels
    )
    return rows.gather_spare(out, spare)


@kernel
def _product(
    workers: int,
    block: int,
    pieces: Array,
    index: Array,
    values: Array,
    x: Array,
    add: Array,
    add_step: int,
    scales: Array,
    out: Array,
    spare: Array,
    count: int,
    heads: int,
    channels: int,
) -> None:
    width, last = heads * channels, len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                first, end = pieces[piece, 1], pieces[piece, 2]
                destination = out if piece < count else spare
                at = (piece if piece < count else piece - count) * width
                if channels == 1:
                    simd.sum_heads(
                        destination,
                        at,
                        x,
                        0,
                        width,
                        values,
                        0,
                        heads,
                        index,
                        first,
                        end,
                        last,
                        heads,
                        scales[0],
                    )
                else:
                    for h in range(heads):
                        simd.sum_channels(
                            destination,
                            at + h * channels,
                            x,
                            h * channels,
                            width,
                            values,
                            h,
                            heads,
                            index,
                            first,
                            end,
                            last,
                            channels,
                            scales[0],
                        )
                if len(add) and piece < count:
                    row, addend, factor = out[at : at + width], add[piece * add_step :], scales[1]
                    for c in range(width):
                        row[c] += factor * addend[c]


def products(
    rows: Rows,
    values: Tensor,
    x: Tensor,
    add: Tensor | None,
    scale: float,
    add_scale: float,
    transposed: bool,
) -> Tensor:
    """Return each member's product. If `transposed`, the values are the transposed pattern's."""
    members, _, heads, channels = x.shape
    count, width = rows.count, heads * channels
    out = pages.empty(x, members, count, heads, channels)
    add_stride = 0 if add is None else add.stride(0)
    add_step = width if add is not None and add.shape[1] > 1 else 0
    # The steps from one member to the next in out, x, values and add, and from row to row in add.
    strides = count * width, x.stride(0), values.stride(0), add_stride, add_step
    launch(
        _products,
        threads(),
        rows.starts.numpy(),
        rows.index.numpy(),
        rows.order.numpy() if transposed else None,
        array(out),
        _flat(x),
        _flat(values),
        None if add is None else _flat(add),
        strides,
        numbers(x, scale, add_scale),
        members,
        heads,
        channels,
    )
    return out


def _flat(tensor: Tensor) -> Array:
    """Return a flat view of a stack's contiguous members, or of the one that they all share."""
    return array(tensor if tensor.stride(0) else tensor[0])


@kernel
def _products(
    workers: int,
    starts: Array,
    index: Array,
    order: Any,
    out: Array,
    x: Array,
    values: Array,
    add: Any,
    strides: Any,
    scales: Array,
    members: int,
    heads: int,
    channels: int,
) -> None:
    """Sum several heads at once if there are enough for a group, and else several members."""
    count, by_heads, width = len(starts) - 1, heads >= simd.GROUP, heads * channels
    grouped, ungrouped = (heads, members) if by_heads else (members, heads)
    groups = (grouped + simd.GROUP - 1) // simd.GROUP
    # Heads lie side by side, so all their groups take a row before the next. Members lie apart.
    inner, outer = (groups, ungrouped) if by_heads else (ungrouped, groups)
    gaps = (channels, channels, 1, channels) if by_heads else strides[:4]
    for worker in prange(workers):
        low, high = worker * outer * count // workers, (worker + 1) * outer * count // workers
        for outer_part in range(low // count, (high + count - 1) // count):
            for j in range(max(low - outer_part * count, 0), min(high - outer_part * count, count)):
                for inner_part in range(inner):
                    m = outer_part if by_heads else outer_part * simd.GROUP
                    h = inner_part * simd.GROUP if by_heads else inner_part
                    c, remaining = h * channels, grouped - (h if by_heads else m)
                    at = (
                        m * strides[0] + j * width + c,
                        m * strides[1] + c,
                        m * strides[2] + h,
                        m * strides[3] + j * strides[4] + c,
                    )
                    simd.sum_group(
                        out,
                        x,
                        values,
                        add,
                        at,
                        gaps,
                        remaining,
                        (width, heads),
                        index,
                        order,
                        starts[j],
                        starts[j + 1],
                        channels,
                        (scales[0], scales[1]),
                    )


def reordered(rows: Rows, values: Tensor) -> Tensor:
    out = pages.empty(values, *values.shape)
    _run(_reordered, rows, rows.order, values, out, values.shape[1])
    return out


@kernel
def _reordered(
    workers: int,
    block: int,
    pieces: Array,
    index: Array,
    order: Array,
    values: Array,
    out: Array,
    heads: int,
) -> None:
    n, size = np.uint64(heads), len(order)
    for worker in prange(workers):
        for e in range(worker * size // workers, (worker + 1) * size // workers):
            simd.prefetch(values, order[min(e + 32, size - 1)] * heads)
            at, origin = np.uint64(e) * n, np.uint64(order[e]) * n
            for h in range(n):
                out[at + h] = values[origin + h]


def sampled(rows: Rows, left: Tensor, right: Tensor) -> Tensor:
    out = pages.empty(left, len(rows.index), left.shape[1])
    _run(_sampled, rows, left, right, out, *left.shape[1:])
    return out


@kernel
def _sampled(
    workers: int,
    block: int,
    pieces: Array,
    index: Array,
    left: Array,
    right: Array,
    out: Array,
    heads: int,
    channels: int,
) -> None:
    width, last = heads * channels, len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                j = pieces[piece, 0] * width
                for e in range(pieces[piece, 1], pieces[piece, 2]):
                    i, ahead = index[e] * width, index[min(e + 4, last)] * width
                    for c in range(0, min(width, 256), 16):
                        simd.prefetch(right, ahead + c)
                    for h in range(heads):
                        c = h * channels
                        out[e * heads + h] = simd.dot(left, j + c, right, i + c, channels)


def attention(rows: Rows, source: Tensor, target: Tensor, slope: float) -> Tensor:
    heads, whole = source.shape[1], rows.whole
    out = pages.empty(source, rows.index.shape[0], heads)
    slopes = numbers(source, slope, 1.0)
    # The maximum starts finite, so that scores of −inf give exp(−inf) = 0 and not NaN.
    top = np.full((rows.pieces.shape[0], heads), np.finfo(slopes.dtype).min, slopes.dtype)
    total = np.zeros_like(top)
    _run(_exponentials, rows, source, target, slopes, out, top.ravel(), total.ravel(), heads, whole)
    if not whole:
        factors = rows.softmax_factors(torch.from_numpy(top), torch.from_numpy(total))
        _run(_rescale, rows, out, factors, heads)
    return out


@kernel
def _exponentials(
    workers: int,
    block: int,
    pieces: Array,
    index: Array,
    source: Array,
    target: Array,
    slopes: Array,
    out: Array,
    top: Array,
    total: Array,
    heads: int,
    whole: bool,
) -> None:
    """Write exp(score − top) for each entry, with each piece's largest score and its sum.

    `slopes` holds LeakyReLU's slope below 0, and then 1. If no row is cut (`whole`), it divides by
    the sum too.
    """
    n, last = np.uint64(heads), len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                j, p = np.uint64(pieces[piece, 0]) * n, np.uint64(piece) * n
                for e in range(pieces[piece, 1], pieces[piece, 2]):
                    simd.prefetch(source, index[min(e + 8, last)] * heads)
                    i, at = np.uint64(index[e]) * n, np.uint64(e) * n
                    for h in range(n):
                        score = source[i + h] + target[j + h]
                        score *= slopes[np.uint64(score > 0)]
                        out[at + h] = score
                        top[p + h] = max(top[p + h], out[at + h])
                for e in range(pieces[piece, 1], pieces[piece, 2]):
                    at = np.uint64(e) * n
                    for h in range(n):
                        out[at + h] = math.exp(out[at + h] - top[p + h])
                        total[p + h] += out[at + h]
                if whole:
                    for h in range(n):
                        factor = slopes[1] / total[p + h]
                        for e in range(pieces[piece, 1], pieces[piece, 2]):
                            out[np.uint64(e) * n + h] *= factor


@kernel
def _rescale(
    workers: int, block: int, pieces: Array, index: Array, out: Array, factor: Array, heads: int
) -> None:
    """Multiply the entries of each piece by that piece's factor."""
    n = np.uint64(heads)
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                for e in range(pieces[piece, 1], pieces[piece, 2]):
                    for h in range(n):
                        out[np.uint64(e) * n + h] *= factor[np.uint64(piece) * n + h]


def attention_gradient(
    rows: Rows,
    columns: Rows,
    gradient: Tensor,
    alpha: Tensor,
    source: Tensor,
    target: Tensor,
    slope: float,
) -> tuple[Tensor, Tensor]:
    grad_source, grad_target = source.new_empty(source.shape), target.new_empty(target.shape)
    scores = pages.empty(alpha, *alpha.shape)
    indices = rows.starts, rows.index, columns.starts, columns.order
    tensors = *indices, gradient, alpha, source, target, scores, grad_source, grad_target
    slopes = numbers(source, slope, 1.0, 0.0)
    launch(_attention_gradient, *map(array, tensors), slopes, source.shape[1])
    return grad_source, grad_target


@kernel
def _attention_gradient(
    starts: Array,
    index: Array,
    t_starts: Array,
    t_order: Array,
    gradient: Array,
    alpha: Array,
    source: Array,
    target: Array,
    scores: Array,
    grad_source: Array,
    grad_target: Array,
    slopes: Array,
    heads: int,
) -> None:
    """Write the scores' gradient, and sum it by row and by column.

    `slopes` holds LeakyReLU's slope below 0, then 1, and then a 0 that starts a sum in its type.
    """
    n = np.uint64(heads)
    for row in prange(len(starts) - 1):
        j = np.uint64(row) * n
        for h in range(n):
            mean = total = slopes[2]
            for e in range(starts[row], starts[row + 1]):
                mean += alpha[np.uint64(e) * n + h] * gradient[np.uint64(e) * n + h]
            for e in range(starts[row], starts[row + 1]):
                i, at = np.uint64(index[e]) * n, np.uint64(e) * n + h
                slope = slopes[np.uint64(source[i + h] + target[j + h] > 0)]
                scores[at] = slope * (alpha[at] * gradient[at] - alpha[at] * mean)
                total += scores[at]
            grad_target[j + h] = total
    for column in prange(len(t_starts) - 1):
        for h in range(n):
            total = slopes[2]
            for e in range(t_starts[column], t_starts[column + 1]):
                total += scores[np.uint64(t_order[e]) * n + h]
            grad_source[np.uint64(column) * n + h] = total


def score_gradient_(
    rows: Rows,
    out: Tensor,
    alpha: Tensor,
    mean: Tensor,
    source: Tensor,
    target: Tensor,
    slope: float,
) -> None:
    slopes = numbers(source, slope, 1.0)
    _run(_score_gradient, rows, out, alpha, mean, source, target, slopes, source.shape[1])


@kernel
def _score_gradient(
    workers: int,
    block: int,
    pieces: Array,
    index: Array,
    out: Array,
    alpha: Array,
    mean: Array,
    source: Array,
    target: Array,
    slopes: Array,
    heads: int,
) -> None:
    n, last = np.uint64(heads), len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                j = np.uint64(pieces[piece, 0]) * n
                for e in range(pieces[piece, 1], pieces[piece, 2]):
                    simd.prefetch(source, index[min(e + 8, last)] * heads)
                    i, at = np.uint64(index[e]) * n, np.uint64(e) * n
                    for h in range(n):
                        slope = slopes[np.uint64(source[i + h] + target[j + h] > 0)]
                        out[at + h] = slope * (out[at + h] - alpha[at + h] * mean[j + h])


def rectified(rows: Rows, target: Tensor, source: Tensor, probe: Tensor, slope: float) -> Tensor:
    out = pages.empty(target, len(rows.index), target.shape[1])
    _run(_rectified, rows, target, source, probe, numbers(target, slope), out, *target.shape[1:])
    return out


@kernel
def _rectified(
    workers: int,
    block: int,
    pieces: Array,
    index: Array,
    target: Array,
    source: Array,
    probe: Array,
    slope: Array,
    out: Array,
    heads: int,
    channels: int,
) -> None:
    width, last = heads * channels, len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                j = pieces[piece, 0] * width
                for e in range(pieces[piece, 1], pieces[piece, 2]):
                    i, ahead = index[e] * width, index[min(e + 4, last)] * width
                    for c in range(0, min(width, 256), 16):
                        simd.prefetch(source, ahead + c)
                    for h in range(heads):
                        out[e * heads + h] = simd.rectified_dot(
                            probe, h * channels, target, j, source, i, channels, slope[0]
                        )


def slopes(rows: Rows, values: Tensor, target: Tensor, source: Tensor, slope: float) -> Tensor:
    out = pages.empty(target, len(rows.pieces), *target.shape[1:])
    _run(_slopes, rows, values, target, source, numbers(target, slope), out, *target.shape[1:])
    return rows.gather_pieces(out)


@kernel
def _slopes(
    workers: int,
    block: int,
    pieces: Array,
    index: Array,
    values: Array,
    target: Array,
    source: Array,
    slope: Array,
    out: Array,
    heads: int,
    channels: int,
) -> None:
    width, last = heads * channels, len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                j, first, end = pieces[piece, 0] * width, pieces[piece, 1], pieces[piece, 2]
                for h in range(heads):
                    simd.sum_slopes(
                        out,
                        piece * width,
                        target,
                        j,
                        source,
                        width,
                        values,
                        h,
                        heads,
                        index,
                        first,
                        end,
                        last,
                        channels,
                        slope[0],
                    )


def gated(rows: Rows, target: Tensor, source: Tensor, x: Tensor) -> Tensor:
    out = pages.empty(target, len(rows.pieces), 2, *target.shape[1:])
    _run(_gated, rows, target, source, x, out, target.shape[1] * target.shape[2])
    return rows.gather_pieces(out)


@kernel
def _gated(
    workers: int,
    block: int,
    pieces: Array,
    index: Array,
    target: Array,
    source: Array,
    x: Array,
    out: Array,
    width: int,
) -> None:
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                simd.sum_gates(
                    out,
                    2 * piece * width,
                    target,
                    pieces[piece, 0] * width,
                    source,
                    x,
                    index,
                    pieces[piece, 1],
                    pieces[piece, 2],
                    len(index) - 1,
                    width,
                )


def rectified_sums(rows: Rows, x: Tensor, terms: Tensor) -> Tensor:
    out = pages.empty(x, len(rows.pieces), x.shape[1])
    _run(_rectified_sums, rows, x, terms, out, x.shape[1])
    return rows.gather_pieces(out)


@kernel
def _rectified_sums(
    workers: int,
    block: int,
    pieces: Array,
    index: Array,
    x: Array,
    terms: Array,
    out: Array,
    width: int,
) -> None:
    last = len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                first, end = pieces[piece, 1], pieces[piece, 2]
                simd.sum_rectified(out, piece * width, x, terms, index, first, end, last, width)


def rectified_gradient_(columns: Rows, gradient: Tensor, x: Tensor, terms: Tensor) -> Tensor:
    out = pages.empty(x, len(columns.pieces), x.shape[1])
    _run(_rectified_gradient, columns, columns.order, gradient, x, terms, out, x.shape[1])
    return columns.gather_pieces(out)


@kernel
def _rectified_gradient(
    workers: int,
    block: int,
    pieces: Array,
    index: Array,
    order: Array,
    gradient: Array,
    x: Array,
    terms: Array,
    out: Array,
    width: int,
) -> None:
    last = len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                i, first, end = pieces[piece, 0] * width, pieces[piece, 1], pieces[piece, 2]
                simd.sum_passed(
                    out, piece * width, x, i, gradient, terms, index, order, first, end, last, width
                )


def projected_sums(rows: Rows, x: Tensor, features: Tensor, projection: Tensor) -> Tensor:
    out = pages.empty(x, len(rows.pieces), x.shape[1])
    blocks, size, width = projection.shape
    _run(_projected_sums, rows, x, features, projection, out, rows.count // blocks, size, width)
    return rows.gather_pieces(out)


@kernel
def _projected_sums(
    workers: int,
    block: int,
    pieces: Array,
    index: Array,
    x: Array,
    features: Array,
    projection: Array,
    out: Array,
    rows_per_matrix: int,
    size: int,
    width: int,
) -> None:
    last = len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                matrix = pieces[piece, 0] // rows_per_matrix * size * width
                entries = np.int64(pieces[piece, 1]), np.int64(pieces[piece, 2]), last
                simd.sum_projected(
                    out, piece * width, x, features, projection, matrix, index, entries, size, width
                )


def projected_gradients(
    columns: Rows, gradient: Tensor, x: Tensor, features: Tensor, projection: Tensor
) -> tuple[Tensor, Tensor]:
    out = pages.empty(x, len(columns.pieces), x.shape[1])
    blocks, size, width = projection.shape
    parts_per_block = math.ceil(min(PARTS, 1 + len(features) // 256) / blocks)
    sums = x.new_zeros(blocks, parts_per_block, size, width)
    tensors = columns.order, gradient, x, features, projection, out, sums
    sizes = columns.count, blocks * parts_per_block, parts_per_block, size, width
    _run(_projected_gradients, columns, *tensors, *sizes)
    return columns.gather_pieces(out), sums.sum(1)


@kernel
def _projected_gradients(
    workers: int,
    block: int,
    pieces: Array,
    index: Array,
    order: Array,
    gradient: Array,
    x: Array,
    features: Array,
    projection: Array,
    out: Array,
    sums: Array,
    count: int,
    parts: int,
    parts_per_matrix: int,
    size: int,
    width: int,
) -> None:
    """Each part takes an equal share of the first pieces and of the spare ones.

    Both kinds are listed by diagonal block, so all the pieces of a part have the same matrix.
    """
    last, spare = len(index) - 1, len(pieces) - count
    for worker in prange(workers):
        for part in range(np.int64(worker), parts, workers):
            matrix, sum_at = part // parts_per_matrix * size * width, part * size * width
            for base, total in ((0, count), (count, spare)):
                for piece in range(
                    base + part * total // parts, base + (part + 1) * total // parts
                ):
                    simd.sum_projected_gradients(
                        out,
                        sums,
                        x,
                        gradient,
                        features,
                        projection,
                        (piece * width, sum_at, pieces[piece, 0] * width, matrix),
                        index,
                        order,
                        (np.int64(pieces[piece, 1]), np.int64(pieces[piece, 2]), last),
                        size,
                        width,
                    )
