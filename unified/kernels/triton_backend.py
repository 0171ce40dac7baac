"""The kernels for CUDA devices: one program per piece. `ops`, `pairs` and `messages` define them.

Scales and sizes are passed at run time, so that a new one needs no new compilation. Only the
tiles, whose sides are powers of two, are compile-time constants. Triton reads annotations: a scale
is marked `tl.float64`, or it would arrive as float32.

A program walks its piece ENTRIES entries at a time, for BLOCK lanes: heads, or the channels of all
heads. `live` masks the part of such a tile that lies inside the piece and the width.
"""

# mypy: ignore-errors
from contextlib import nullcontext
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from unified.kernels.backends import CompileError
from unified.kernels.rows import Rows
from unified.kernels.torch_backend import as_heads
from unified.kernels.torch_backend import blocks as blocks
from unified.kernels.torch_backend import indexed as indexed
from unified.kernels.torch_backend import reordered as reordered
from unified.kernels.torch_backend import spans as spans

ENTRIES = 16
# The kernels for which `backends.fuses` is true.
FUSED: frozenset[str] = frozenset()


def _block(width: int, largest: int) -> int:
    return min(triton.next_power_of_2(max(width, 1)), largest)


def _run(
    kernel: Any, rows: Rows, width: int, largest: int, *arguments: Any, **keywords: Any
) -> None:
    """Launch a program for each piece and each block of at most `largest` of `width` lanes."""
    block = _block(width, largest)
    if width and len(rows.pieces):
        with torch.cuda.device(rows.index.device) if rows.index.is_cuda else nullcontext():
            try:
                kernel[len(rows.pieces), triton.cdiv(width, block)](
                    rows.pieces,
                    rows.index,
                    *arguments,
                    width,
                    ENTRIES=ENTRIES,
                    BLOCK=block,
                    num_warps=2,
                    **keywords,
                )
            except Exception as error:  # from Triton, its passes, ptxas, a C compiler or the cache
                raise CompileError from error


@triton.jit
def _locate(pieces, BLOCK: tl.constexpr):
    """Return this program's piece, its row, its first entry, its end and its lanes."""
    piece = tl.program_id(0).to(tl.int64)
    row = tl.load(pieces + 3 * piece).to(tl.int64)
    first = tl.load(pieces + 3 * piece + 1).to(tl.int64)
    end = tl.load(pieces + 3 * piece + 2).to(tl.int64)
    return piece, row, first, end, tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def _entries(index, at, end, lane, width, ENTRIES: tl.constexpr):
    """Return a tile's entries from `at` on, their columns, and its mask."""
    entry = at + tl.arange(0, ENTRIES)
    column = tl.load(index + entry, mask=entry < end, other=0).to(tl.int64)
    return entry[:, None], column[:, None], (entry < end)[:, None] & (lane < width)[None, :]


def product(
    rows: Rows, values: Tensor, x: Tensor, add: Tensor | None, scale: float, add_scale: float
) -> Tensor:
    _, heads, channels = x.shape
    out = x.new_empty(rows.count, heads, channels)
    spare = x.new_empty(len(rows.pieces) - rows.count, heads, channels)
    add_step = heads * channels if add is not None and len(add) > 1 else 0
    _run(
        _product,
        rows,
        heads * channels,
        128,
        values,
        x,
        out if add is None else add,
        out,
        spare,
        add_step,
        rows.count,
        heads=heads,
        channels=channels,
        scale=scale,
        add_scale=add_scale,
        ONE_HEAD=heads == 1,
        ADD=add is not None,
    )
    return rows.gather_spare(out, spare)


products = as_heads(product)


@triton.jit(do_not_specialize=["add_step", "count", "heads", "channels"])
def _product(
    pieces,
    index,
    values,
    x,
    add,
    out,
    spare,
    add_step,
    count,
    width,
    heads,
    channels,
    scale: tl.float64,
    add_scale: tl.float64,
    ONE_HEAD: tl.constexpr,
    ADD: tl.constexpr,
    ENTRIES: tl.constexpr,
    BLOCK: tl.constexpr,
):
    piece, row, at, end, lane = _locate(pieces, BLOCK)
    head = lane[None, :] // channels
    terms = tl.zeros([ENTRIES, BLOCK], x.dtype.element_ty)
    while at < end:
        entry, column, live = _entries(index, at, end, lane, width, ENTRIES)
        if ONE_HEAD:
            weight = tl.load(values + entry, mask=entry < end, other=0)
        else:
            weight = tl.load(values + entry * heads + head, mask=live, other=0)
        terms += weight * tl.load(x + column * width + lane[None, :], mask=live, other=0)
        at += ENTRIES
    total = tl.sum(terms, 0) * tl.full([BLOCK], scale, terms.dtype)
    if piece < count:
        if ADD:
            extra = tl.load(add + row * add_step + lane, mask=lane < width, other=0)
            total += extra * tl.full([BLOCK], add_scale, terms.dtype)
        tl.store(out + row * width + lane, total, mask=lane < width)
    else:
        tl.store(spare + (piece - count) * width + lane, total, mask=lane < width)


def sampled(rows: Rows, left: Tensor, right: Tensor) -> Tensor:
    _, heads, channels = left.shape
    out, depth = left.new_empty(len(rows.index), heads), _block(channels, 128)
    _run(_sampled, rows, heads, 128 // depth, left, right, out, channels=channels, DEPTH=depth)
    return out


@triton.jit
def _sampled(
    pieces,
    index,
    left,
    right,
    out,
    heads,
    channels,
    DEPTH: tl.constexpr,
    ENTRIES: tl.constexpr,
    BLOCK: tl.constexpr,
):
    _piece, row, at, end, head = _locate(pieces, BLOCK)
    while at < end:
        entry, column, live = _entries(index, at, end, head, heads, ENTRIES)
        total = tl.zeros([ENTRIES, BLOCK], left.dtype.element_ty)
        start = 0
        while start < channels:
            channel = start + tl.arange(0, DEPTH)
            lane = head[:, None] * channels + channel[None, :]
            inside = (head < heads)[:, None] & (channel < channels)[None, :]
            left_row = tl.load(left + row * heads * channels + lane, mask=inside, other=0)
            right_rows = tl.load(
                right + column[:, :, None] * heads * channels + lane[None, :, :],
                mask=live[:, :, None] & inside[None, :, :],
                other=0,
            )
            total += tl.sum(left_row[None, :, :] * right_rows, 2)
            start += DEPTH
        tl.store(out + entry * heads + head[None, :], total, mask=live)
        at += ENTRIES


def attention(rows: Rows, source: Tensor, target: Tensor, slope: float) -> Tensor:
    heads = source.shape[1]
    out = source.new_empty(len(rows.index), heads)
    top, total = source.new_empty(2, len(rows.pieces), heads)
    _run(
        _softmax_sums,
        rows,
        heads,
        32,
        source,
        target,
        top,
        total,
        negative_slope=slope,
        lowest=torch.finfo(source.dtype).min,
    )
    factor = rows.softmax_factors(top, total)
    _run(_softmax_weights, rows, heads, 32, source, target, top, factor, out, negative_slope=slope)
    return out


@triton.jit
def _scores(source, target, row, column, head, heads, live, negative_slope):
    """Return the scores before LeakyReLU, and its slope at each."""
    score = tl.load(source + column * heads + head[None, :], mask=live, other=0)
    score += tl.load(target + row * heads + head, mask=head < heads, other=0)[None, :]
    return score, tl.where(score > 0, 1, tl.full([1, 1], negative_slope, score.dtype))


@triton.jit
def _softmax_sums(
    pieces,
    index,
    source,
    target,
    tops,
    totals,
    heads,
    negative_slope: tl.float64,
    lowest: tl.float64,
    ENTRIES: tl.constexpr,
    BLOCK: tl.constexpr,
):
    piece, row, at, end, head = _locate(pieces, BLOCK)
    # The maximum starts finite, so that scores of −inf give exp(−inf) = 0 and not NaN.
    top = tl.full([BLOCK], lowest, source.dtype.element_ty)
    total = tl.zeros([BLOCK], source.dtype.element_ty)
    while at < end:
        entry, column, live = _entries(index, at, end, head, heads, ENTRIES)
        score, slope = _scores(source, target, row, column, head, heads, live, negative_slope)
        score = tl.where(entry < end, score * slope, float("-inf"))
        higher = tl.maximum(top, tl.max(score, 0))
        total = total * tl.exp(top - higher) + tl.sum(tl.exp(score - higher[None, :]), 0)
        top = higher
        at += ENTRIES
    tl.store(tops + piece * heads + head, top, mask=head < heads)
    tl.store(totals + piece * heads + head, total, mask=head < heads)


@triton.jit
def _softmax_weights(
    pieces,
    index,
    source,
    target,
    tops,
    factors,
    out,
    heads,
    negative_slope: tl.float64,
    ENTRIES: tl.constexpr,
    BLOCK: tl.constexpr,
):
    piece, row, at, end, head = _locate(pieces, BLOCK)
    top = tl.load(tops + piece * heads + head, mask=head < heads, other=0)[None, :]
    factor = tl.load(factors + piece * heads + head, mask=head < heads, other=0)[None, :]
    while at < end:
        entry, column, live = _entries(index, at, end, head, heads, ENTRIES)
        score, slope = _scores(source, target, row, column, head, heads, live, negative_slope)
        weight = tl.exp(tl.where(live, score * slope - top, 0)) * factor
        tl.store(out + entry * heads + head[None, :], weight, mask=live)
        at += ENTRIES


def score_gradient_(
    rows: Rows,
    out: Tensor,
    alpha: Tensor,
    mean: Tensor,
    source: Tensor,
    target: Tensor,
    slope: float,
) -> None:
    _run(
        _score_gradient,
        rows,
        source.shape[1],
        32,
        out,
        alpha,
        mean,
        source,
        target,
        negative_slope=slope,
    )


@triton.jit
def _score_gradient(
    pieces,
    index,
    out,
    alpha,
    means,
    source,
    target,
    heads,
    negative_slope: tl.float64,
    ENTRIES: tl.constexpr,
    BLOCK: tl.constexpr,
):
    _piece, row, at, end, head = _locate(pieces, BLOCK)
    mean = tl.load(means + row * heads + head, mask=head < heads, other=0)[None, :]
    while at < end:
        entry, column, live = _entries(index, at, end, head, heads, ENTRIES)
        _score, slope = _scores(source, target, row, column, head, heads, live, negative_slope)
        where = entry * heads + head[None, :]
        centred = tl.load(out + where, mask=live, other=0)
        centred -= tl.load(alpha + where, mask=live, other=0) * mean
        tl.store(out + where, centred * slope, mask=live)
        at += ENTRIES


def rectified(rows: Rows, target: Tensor, source: Tensor, probe: Tensor, slope: float) -> Tensor:
    _, heads, channels = target.shape
    out, depth = target.new_empty(len(rows.index), heads), _block(channels, 128)
    _run(
        _rectified,
        rows,
        heads,
        128 // depth,
        target,
        source,
        probe,
        out,
        negative_slope=slope,
        channels=channels,
        DEPTH=depth,
    )
    return out


@triton.jit
def _rectified(
    pieces,
    index,
    target,
    source,
    probe,
    out,
    heads,
    negative_slope: tl.float64,
    channels,
    DEPTH: tl.constexpr,
    ENTRIES: tl.constexpr,
    BLOCK: tl.constexpr,
):
    _piece, row, at, end, head = _locate(pieces, BLOCK)
    while at < end:
        entry, column, live = _entries(index, at, end, head, heads, ENTRIES)
        total = tl.zeros([ENTRIES, BLOCK], target.dtype.element_ty)
        start = 0
        while start < channels:
            channel = start + tl.arange(0, DEPTH)
            lane = head[:, None] * channels + channel[None, :]
            inside = (head < heads)[:, None] & (channel < channels)[None, :]
            sums = tl.load(
                source + column[:, :, None] * heads * channels + lane[None, :, :],
                mask=live[:, :, None] & inside[None, :, :],
                other=0,
            )
            sums += tl.load(target + row * heads * channels + lane, mask=inside, other=0)[
                None, :, :
            ]
            sums *= tl.where(sums > 0, 1, tl.full([1, 1, 1], negative_slope, sums.dtype))
            total += tl.sum(sums * tl.load(probe + lane, mask=inside, other=0)[None, :, :], 2)
            start += DEPTH
        tl.store(out + entry * heads + head[None, :], total, mask=live)
        at += ENTRIES


def slopes(rows: Rows, values: Tensor, target: Tensor, source: Tensor, slope: float) -> Tensor:
    _, heads, channels = target.shape
    out = target.new_empty(len(rows.pieces), heads, channels)
    _run(
        _slopes,
        rows,
        heads * channels,
        128,
        values,
        target,
        source,
        out,
        heads=heads,
        channels=channels,
        negative_slope=slope,
    )
    return rows.gather_pieces(out)


@triton.jit(do_not_specialize=["heads", "channels"])
def _slopes(
    pieces,
    index,
    values,
    target,
    source,
    out,
    width,
    heads,
    channels,
    negative_slope: tl.float64,
    ENTRIES: tl.constexpr,
    BLOCK: tl.constexpr,
):
    piece, row, at, end, lane = _locate(pieces, BLOCK)
    head = lane[None, :] // channels
    terms = tl.zeros([ENTRIES, BLOCK], target.dtype.element_ty)
    while at < end:
        entry, column, live = _entries(index, at, end, lane, width, ENTRIES)
        _sums, slope = _scores(source, target, row, column, lane, width, live, negative_slope)
        terms += slope * tl.load(values + entry * heads + head, live, other=0)
        at += ENTRIES
    tl.store(out + piece * width + lane, tl.sum(terms, 0), mask=lane < width)


def gated(rows: Rows, target: Tensor, source: Tensor, x: Tensor) -> Tensor:
    out = target.new_empty(len(rows.pieces), 2, *target.shape[1:])
    _run(_gated, rows, target.shape[1] * target.shape[2], 128, target, source, x, out)
    return rows.gather_pieces(out)


@triton.jit
def _gated(
    pieces, index, target, source, x, out, width, ENTRIES: tl.constexpr, BLOCK: tl.constexpr
):
    piece, row, at, end, lane = _locate(pieces, BLOCK)
    terms = tl.zeros([ENTRIES, BLOCK], x.dtype.element_ty)
    slopes = tl.zeros([ENTRIES, BLOCK], x.dtype.element_ty)
    while at < end:
        _entry, column, live = _entries(index, at, end, lane, width, ENTRIES)
        sums, _slope = _scores(source, target, row, column, lane, width, live, 1.0)
        small = tl.exp(-tl.abs(sums))
        gate = tl.where(sums > 0, 1, small) / (1 + small)
        term = gate * tl.load(x + column * width + lane[None, :], mask=live, other=0)
        terms += term
        slopes += term * (1 - gate)
        at += ENTRIES
    tl.store(out + 2 * piece * width + lane, tl.sum(terms, 0), mask=lane < width)
    tl.store(out + (2 * piece + 1) * width + lane, tl.sum(slopes, 0), mask=lane < width)


def rectified_sums(rows: Rows, x: Tensor, terms: Tensor) -> Tensor:
    out = x.new_empty(len(rows.pieces), x.shape[1])
    _run(_rectified_sums, rows, x.shape[1], 128, x, terms, out)
    return rows.gather_pieces(out)


@triton.jit
def _rectified_sums(
    pieces, index, x, terms, out, width, ENTRIES: tl.constexpr, BLOCK: tl.constexpr
):
    piece, _row, at, end, lane = _locate(pieces, BLOCK)
    total = tl.zeros([ENTRIES, BLOCK], x.dtype.element_ty)
    while at < end:
        entry, column, live = _entries(index, at, end, lane, width, ENTRIES)
        sums = tl.load(x + column * width + lane[None, :], mask=live, other=0)
        sums += tl.load(terms + entry * width + lane[None, :], mask=live, other=0)
        total += tl.where(sums <= 0, 0, sums)
        at += ENTRIES
    tl.store(out + piece * width + lane, tl.sum(total, 0), mask=lane < width)


def rectified_gradient_(columns: Rows, gradient: Tensor, x: Tensor, terms: Tensor) -> Tensor:
    out = x.new_empty(len(columns.pieces), x.shape[1])
    _run(_rectified_gradient, columns, x.shape[1], 128, columns.order, gradient, x, terms, out)
    return columns.gather_pieces(out)


@triton.jit
def _rectified_gradient(
    pieces, index, order, gradient, x, terms, out, width, ENTRIES: tl.constexpr, BLOCK: tl.constexpr
):
    piece, row, at, end, lane = _locate(pieces, BLOCK)
    source = tl.load(x + row * width + lane, mask=lane < width, other=0)[None, :]
    total = tl.zeros([ENTRIES, BLOCK], x.dtype.element_ty)
    while at < end:
        _entry, target, live = _entries(index, at, end, lane, width, ENTRIES)
        _entry, place, live = _entries(order, at, end, lane, width, ENTRIES)
        where = terms + place * width + lane[None, :]
        arriving = tl.load(gradient + target * width + lane[None, :], mask=live, other=0)
        passed = tl.where(source + tl.load(where, mask=live, other=0) <= 0, 0, arriving)
        # Several threads may hold one number of a small tile, and all must have read it by now.
        tl.debug_barrier()
        tl.store(where, passed, mask=live)
        total += passed
        at += ENTRIES
    tl.store(out + piece * width + lane, tl.sum(total, 0), mask=lane < width)
