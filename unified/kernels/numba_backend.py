"""The kernels for the CPU, threaded and vectorised. `ops` and `pairs` define them.

Workers take blocks of pieces in turn. Each piece is summed by one worker in a fixed order, so a
result doesn't depend on the number of threads. Numba compiles on first use and keeps the code.
"""

# Numba supplies the first argument of an intrinsic, and fills `config` at run time.
# mypy: disable-error-code="call-arg, attr-defined"
from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numba import njit, prange
from numba.core.errors import NumbaError
from torch import Tensor

from unified.kernels import forks, pages, simd
from unified.kernels.backends import Uncompiled
from unified.kernels.rows import Rows

Array = np.ndarray

# Starting Numba's pool resets the thread count of the OpenMP runtime that it shares with torch.
_threads = torch.get_num_threads()
numba.get_num_threads()
torch.set_num_threads(_threads)
# Numba's fallback pool aborts the process when two threads enter it at once.
_launch = threading.Lock()


class Kernel(NamedTuple):
    threaded: Any
    serial: Any  # for a forked process


def kernel(function: Callable[..., None]) -> Kernel:
    # Numba's cache goes by a function's name, whatever its options.
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__qualname__}_serial"
    options: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
    return Kernel(njit(parallel=True, **options)(function), njit(**options)(twin))


def _call(function: Any, *arguments: Any) -> None:
    try:
        function(*arguments)
    except (NumbaError, RuntimeError) as error:  # LLVM raises the second; the kernels raise none
        raise Uncompiled from error


def _workers() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def _start(function: Kernel, *arguments: Any) -> None:
    if forks.threads_lost:
        return _call(function.serial, *arguments)
    forks.expect_threads()
    with _launch:
        numba.set_num_threads(_workers())
        return _call(function.threaded, *arguments)


def _run(function: Kernel, rows: Rows, *arguments: Any) -> None:
    workers = _workers()
    block = min(max(len(rows.pieces) // (8 * workers), 1), 256)
    flat = [a.detach().numpy().reshape(-1) if isinstance(a, Tensor) else a for a in arguments]
    _start(function, workers, block, rows.pieces.numpy(), rows.index.numpy(), *flat)


def product(
    rows: Rows, values: Tensor, x: Tensor, add: Tensor | None, scale: float, add_scale: float
) -> Tensor:
    _, heads, channels = x.shape
    out = pages.empty(x, rows.count, heads, channels)
    spare = x.new_empty(len(rows.pieces) - rows.count, heads, channels)
    add_step = heads * channels if add is not None and len(add) > 1 else 0
    scales = x.new_tensor([scale, add_scale])
    add = x[:0] if add is None else add
    _run(_product, rows, values, x, add, add_step, scales, out, spare, rows.count, heads, channels)
    return rows.gather_spare(out, spare)


# fmt: off
@kernel
def _product(
    workers: int, block: int, pieces: Array, index: Array, values: Array, x: Array, add: Array,
    add_step: int, scales: Array, out: Array, spare: Array, count: int, heads: int, channels: int,
) -> None:
    width, last = heads * channels, len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                first, end = pieces[piece, 1], pieces[piece, 2]
                into = out if piece < count else spare
                at = (piece if piece < count else piece - count) * width
                if channels == 1:
                    simd.sum_heads(into, at, x, 0, width, values, 0, heads,
                                   index, first, end, last, heads, scales[0])
                else:
                    for h in range(heads):
                        simd.sum_channels(into, at + h * channels, x, h * channels, width, values,
                                          h, heads, index, first, end, last, channels, scales[0])
                if len(add) and piece < count:
                    row, extra, factor = out[at : at + width], add[piece * add_step :], scales[1]
                    for c in range(width):
                        row[c] += factor * extra[c]


def products(
    rows: Rows, values: Tensor, x: Tensor, add: Tensor | None, scale: float, add_scale: float,
    transposed: bool,
) -> Tensor:
    members, _, heads, channels = x.shape
    out = pages.empty(x, members, rows.count, heads, channels)
    given = [out, x, values, values if add is None else add]
    # Of a member, a row and a head. An axis of length 1 serves all.
    strides = np.array([[t.stride(a) * (t.shape[a] > 1) for a in range(3)] for t in given])
    flat = [_flat(t) for t in given[:3]] + [None if add is None else _flat(add)]
    number = out.numpy().dtype.type
    _start(
        _products, _workers(), rows.starts.numpy(), rows.index.numpy(),
        rows.order.numpy() if transposed else None, *flat, strides,
        (number(scale), number(add_scale)), members, heads, channels,
    )
    return out


def _flat(tensor: Tensor) -> Array:
    """Of a tensor whose members are each contiguous, and may all be the same one."""
    return (tensor if tensor.stride(0) else tensor[0]).detach().numpy().reshape(-1)


@kernel
def _products(
    workers: int, starts: Array, index: Array, order: Any, out: Array, x: Array, values: Array,
    add: Any, strides: Array, scales: Any, members: int, heads: int, channels: int,
) -> None:
    count, axis = len(starts) - 1, 2 if heads >= simd.ABREAST else 0
    across, along = (heads, members) if axis else (members, heads)
    groups = (across + simd.ABREAST - 1) // simd.ABREAST
    # Heads lie side by side, so all their groups take a row before the next. Members lie apart.
    inner, outer = (groups, along) if axis else (along, groups)
    s = strides
    gaps = s[0, axis], s[1, axis], s[2, axis], s[3, axis]
    for worker in prange(workers):
        low, high = worker * outer * count // workers, (worker + 1) * outer * count // workers
        for part in range(low // count, (high + count - 1) // count):
            for j in range(max(low - part * count, 0), min(high - part * count, count)):
                for other in range(inner):
                    m, h = (part, other * simd.ABREAST) if axis else (part * simd.ABREAST, other)
                    at = (m * s[0, 0] + h * s[0, 2] + j * s[0, 1], m * s[1, 0] + h * s[1, 2],
                          m * s[2, 0] + h * s[2, 2], m * s[3, 0] + h * s[3, 2] + j * s[3, 1])
                    simd.sum_abreast(out, x, values, add, at, gaps, across - (h if axis else m),
                                     (s[1, 1], s[2, 1]), index, order, starts[j], starts[j + 1],
                                     channels, scales)


def reordered(rows: Rows, values: Tensor) -> Tensor:
    out = pages.empty(values, *values.shape)
    _run(_reordered, rows, rows.order, values, out, values.shape[1])
    return out


@kernel
def _reordered(
    workers: int, block: int, pieces: Array, index: Array, order: Array, values: Array, out: Array,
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
    workers: int, block: int, pieces: Array, index: Array, left: Array, right: Array, out: Array,
    heads: int, channels: int,
) -> None:
    width, last = heads * channels, len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                j = pieces[piece, 0] * width
                for e in range(pieces[piece, 1], pieces[piece, 2]):
                    i, later = index[e] * width, index[min(e + 4, last)] * width
                    for c in range(0, min(width, 256), 16):
                        simd.prefetch(right, later + c)
                    for h in range(heads):
                        c = h * channels
                        out[e * heads + h] = simd.dot(left, j + c, right, i + c, channels)


def attention(rows: Rows, source: Tensor, target: Tensor, slope: float) -> Tensor:
    heads = source.shape[1]
    out = pages.empty(source, len(rows.index), heads)
    top = source.new_full((len(rows.pieces), heads), -math.inf)
    total = torch.zeros_like(top)
    both = source.new_tensor([slope, 1.0])
    _run(_exponentials, rows, source, target, both, out, top, total, heads)
    _run(_rescale, rows, out, rows.softmax_factors(top, total), heads)
    return out


@kernel
def _exponentials(
    workers: int, block: int, pieces: Array, index: Array, source: Array, target: Array,
    slopes: Array, out: Array, top: Array, total: Array, heads: int,
) -> None:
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


@kernel
def _rescale(
    workers: int, block: int, pieces: Array, index: Array, out: Array, factor: Array, heads: int
) -> None:
    n = np.uint64(heads)
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                for e in range(pieces[piece, 1], pieces[piece, 2]):
                    for h in range(n):
                        out[np.uint64(e) * n + h] *= factor[np.uint64(piece) * n + h]


def score_gradient_(
    rows: Rows, out: Tensor, alpha: Tensor, mean: Tensor, source: Tensor, target: Tensor,
    slope: float,
) -> None:
    both = source.new_tensor([slope, 1.0])
    _run(_score_gradient, rows, out, alpha, mean, source, target, both, source.shape[1])


@kernel
def _score_gradient(
    workers: int, block: int, pieces: Array, index: Array, out: Array, alpha: Array, mean: Array,
    source: Array, target: Array, slopes: Array, heads: int,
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


def rectified(rows: Rows, here: Tensor, there: Tensor, probe: Tensor, slope: float) -> Tensor:
    out = pages.empty(here, len(rows.index), here.shape[1])
    _run(_rectified, rows, here, there, probe, here.new_tensor([slope]), out, *here.shape[1:])
    return out


@kernel
def _rectified(
    workers: int, block: int, pieces: Array, index: Array, here: Array, there: Array, probe: Array,
    slope: Array, out: Array, heads: int, channels: int,
) -> None:
    width, last = heads * channels, len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                j = pieces[piece, 0] * width
                for e in range(pieces[piece, 1], pieces[piece, 2]):
                    i, later = index[e] * width, index[min(e + 4, last)] * width
                    for c in range(0, min(width, 256), 16):
                        simd.prefetch(there, later + c)
                    for h in range(heads):
                        out[e * heads + h] = simd.rectified_dot(
                            probe, h * channels, here, j, there, i, channels, slope[0])


def slopes(rows: Rows, values: Tensor, here: Tensor, there: Tensor, slope: float) -> Tensor:
    out = pages.empty(here, len(rows.pieces), *here.shape[1:])
    _run(_slopes, rows, values, here, there, here.new_tensor([slope]), out, *here.shape[1:])
    return rows.gather_pieces(out)


@kernel
def _slopes(
    workers: int, block: int, pieces: Array, index: Array, values: Array, here: Array,
    there: Array, slope: Array, out: Array, heads: int, channels: int,
) -> None:
    width, last = heads * channels, len(index) - 1
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                j, first, end = pieces[piece, 0] * width, pieces[piece, 1], pieces[piece, 2]
                for h in range(heads):
                    simd.sum_slopes(out, piece * width, here, j, there, width, values, h, heads,
                                    index, first, end, last, channels, slope[0])


def gated(rows: Rows, here: Tensor, there: Tensor, x: Tensor) -> Tensor:
    out = pages.empty(here, len(rows.pieces), 2, *here.shape[1:])
    _run(_gated, rows, here, there, x, out, here.shape[1] * here.shape[2])
    return rows.gather_pieces(out)


@kernel
def _gated(
    workers: int, block: int, pieces: Array, index: Array, here: Array, there: Array, x: Array,
    out: Array, width: int,
) -> None:
    for worker in prange(workers):
        for start in range(worker * block, len(pieces), workers * block):
            for piece in range(start, min(start + block, len(pieces))):
                simd.sum_gates(out, 2 * piece * width, here, pieces[piece, 0] * width, there, x,
                               index, pieces[piece, 1], pieces[piece, 2], len(index) - 1, width)
# fmt: on


def dropout_mask(size: int, dtype: torch.dtype, rate: float, seed: int) -> Tensor:
    """Each number is 0 with probability `rate`, and else 1 / (1 − rate)."""
    mask = torch.empty(size, dtype=dtype, device="cpu")
    _call(_fill_mask, mask.numpy(), np.uint64(seed), np.uint64(rate * 2**64), 1 / (1 - rate))
    return mask


@njit(inline="always")
def _draw(seed: Any, position: Any) -> Any:
    """SplitMix64 (Steele et al., 2014). A draw depends on its position alone, so it vectorises."""
    z = seed + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@njit(cache=True, nogil=True)
def _fill_mask(out: Array, seed: Any, threshold: Any, scale: float) -> None:
    for i in range(len(out)):
        out[i] = scale if _draw(seed, i) >= threshold else 0.0


def dropped(x: Tensor, rates: Sequence[float], seeds: Sequence[int]) -> Tensor:
    """Each row of x, or its only one, under the `dropout_mask` of that row's rate and seed."""
    out, rate = pages.empty(x, len(rates), x.shape[1]), np.array(rates, np.float64)
    factors = np.stack([0 * rate, 1 / (1 - rate)], 1).astype(out.numpy().dtype)
    draws = np.array(seeds, np.uint64), (rate * 2.0**64).astype(np.uint64)
    _start(_dropped, x.detach().numpy(), *draws, factors, out.numpy())
    return out


@kernel
def _dropped(x: Array, seeds: Array, thresholds: Array, factors: Array, out: Array) -> None:
    for row in prange(len(out)):
        given, into, seed, threshold = (
            x[np.int64(row) % len(x)],
            out[row],
            seeds[row],
            thresholds[row],
        )
        zero, scale = factors[row, 0], factors[row, 1]
        for i in range(len(into)):
            into[i] = given[i] * (scale if _draw(seed, i) >= threshold else zero)
