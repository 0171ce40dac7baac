"""The CPU's kernels for what lies between two layers. `torch_backend` defines them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from unified.kernels import pages
from unified.kernels.numba_cache import compiled
from unified.kernels.numba_launch import Array, array, call, kernel, launch

# Rows that are summed in the signal's own type. The blocks' sums are added in float64, in order.
BLOCK = 128


def dropout_mask(size: int, dtype: torch.dtype, rate: float, seed: int) -> Tensor:
    """Each number is 0 with probability `rate`, and else 1 / (1 − rate)."""
    mask = torch.empty(size, dtype=dtype, device="cpu")
    call(_fill_mask, mask.numpy(), np.uint64(seed), np.uint64(rate * 2**64), 1 / (1 - rate))
    return mask


@njit(inline="always")
def _draw(seed: Any, position: Any) -> Any:
    """SplitMix64 (Steele et al., 2014). A draw depends on its position alone, so it vectorises."""
    z = seed + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@compiled
def _fill_mask(out: Array, seed: Any, threshold: Any, scale: float) -> None:
    for i in range(len(out)):
        out[i] = scale if _draw(seed, i) >= threshold else 0.0


def dropped(x: Tensor, rates: Sequence[float], seeds: Sequence[int]) -> Tensor:
    """Each row of x, or its only one, under the `dropout_mask` of that row's rate and seed."""
    out, rate = pages.empty(x, len(rates), x.shape[1]), np.array(rates, np.float64)
    factors = np.stack([0 * rate, 1 / (1 - rate)], 1).astype(out.numpy().dtype)
    draws = np.array(seeds, np.uint64), (rate * 2.0**64).astype(np.uint64)
    launch(_dropped, x.detach().numpy(), *draws, factors, out.numpy())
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


def normalised(
    x: Tensor, weight: Tensor, bias: Tensor, eps: float,
    mean: Tensor, variance: Tensor, count: Tensor, momentum: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    y, moments = pages.empty(x, *x.shape), x.new_empty(2, x.shape[1])
    arrays = map(array, (x, weight, bias, y, moments, mean, variance, count))
    launch(_normalised, *arrays, eps, momentum)
    return y, moments


@njit(inline="always")
def _block(block: Any, rows: int) -> tuple[int, int]:
    return block * BLOCK, min((block + 1) * BLOCK, rows)


@kernel
def _normalised(
    x: Array, weight: Array, bias: Array, y: Array, moments: Array,
    running_mean: Array, running_variance: Array, count: Array, eps: float, momentum: float,
) -> None:  # fmt: skip
    width = len(weight)
    rows, n = len(x) // width, np.uint64(width)
    blocks = (rows + BLOCK - 1) // BLOCK
    sums = np.empty((blocks, 2, width), x.dtype)
    for block in prange(blocks):
        # About the block's first row, so that a mean far from 0 costs no digits.
        first, end = _block(np.int64(block), rows)
        total, squares, origin = sums[block, 0], sums[block, 1], np.uint64(first) * n
        for c in range(n):
            total[c] = squares[c] = 0
        for row in range(first, end):
            at = np.uint64(row) * n
            for c in range(n):
                gap = x[at + c] - x[origin + c]
                total[c] += gap
                squares[c] += gap * gap
    for k in range(width):
        mean = spread = 0.0
        for b in range(blocks):
            low, high = _block(b, rows)
            mean += (np.float64(x[low * width + k]) * (high - low) + sums[b, 0, k]) / rows
        for b in range(blocks):
            low, high = _block(b, rows)
            off = x[low * width + k] - mean
            spread += sums[b, 1, k] + off * (2.0 * sums[b, 0, k] + off * (high - low))
        moments[k], moments[width + k] = mean, 1 / np.sqrt(spread / rows + eps)
        running_mean[k] += momentum * (mean - running_mean[k])
        running_variance[k] += momentum * (spread / (rows - 1) - running_variance[k])
    count[0] += 1
    zero = x.dtype.type(0)
    for block in prange(blocks):
        for row in range(*_block(np.int64(block), rows)):
            at = np.uint64(row) * n
            for c in range(n):
                z = (x[at + c] - moments[c]) * moments[n + c] * weight[c] + bias[c]
                y[at + c] = zero if z <= 0 else z


def norm_gradient(
    gradient: Tensor, x: Tensor, weight: Tensor, bias: Tensor, moments: Tensor
) -> tuple[Tensor, ...]:
    found = pages.empty(x, *x.shape), torch.empty_like(weight), torch.empty_like(bias)
    launch(_norm_gradient, *map(array, (gradient, x, weight, bias, moments, *found)))
    return found


@kernel
def _norm_gradient(
    gradient: Array, x: Array, weight: Array, bias: Array, moments: Array,
    of_x: Array, of_weight: Array, of_bias: Array,
) -> None:  # fmt: skip
    width, zero = len(weight), x.dtype.type(0)
    rows, n = len(x) // width, np.uint64(width)
    blocks, share = (rows + BLOCK - 1) // BLOCK, x.dtype.type(1 / rows)
    sums = np.empty((blocks, 2, width), x.dtype)
    for block in prange(blocks):
        total, along = sums[block, 0], sums[block, 1]
        for c in range(n):
            total[c] = along[c] = 0
        for row in range(*_block(np.int64(block), rows)):
            at = np.uint64(row) * n
            for c in range(n):
                unit, given = (x[at + c] - moments[c]) * moments[n + c], gradient[at + c]
                passed = given if unit * weight[c] + bias[c] > 0 else zero
                total[c] += passed
                along[c] += passed * unit
    for k in range(width):
        first = second = 0.0
        for b in range(blocks):
            first, second = first + sums[b, 0, k], second + sums[b, 1, k]
        of_bias[k], of_weight[k] = first, second
    for block in prange(blocks):
        for row in range(*_block(np.int64(block), rows)):
            at = np.uint64(row) * n
            for c in range(n):
                unit, given = (x[at + c] - moments[c]) * moments[n + c], gradient[at + c]
                passed = given if unit * weight[c] + bias[c] > 0 else zero
                level = (of_bias[c] + unit * of_weight[c]) * share
                of_x[at + c] = (passed - level) * moments[n + c] * weight[c]
