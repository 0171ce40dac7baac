"""The CPU's kernels for dropout and the batch norm. `torch_backend` defines them."""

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

# So many rows are summed in the signal's own type. The blocks' sums are added in float64, in order.
BLOCK = 128


def dropout_mask(size: int, dtype: torch.dtype, rate: float, seed: int) -> Tensor:
    """Draw a mask whose numbers are 0 with probability `rate`, and else 1 / (1 − rate)."""
    mask = torch.empty(size, dtype=dtype, device="cpu")
    call(_fill_mask, mask.numpy(), np.uint64(seed), np.uint64(rate * 2**64), 1 / (1 - rate))
    return mask


@njit(inline="always")
def _draw(seed: Any, position: Any) -> Any:
    """Return 64 random bits, by SplitMix64 (Steele et al., 2014).

    A draw depends on its position alone, so a loop of them vectorises.
    """
    z = seed + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@compiled
def _fill_mask(out: Array, seed: Any, threshold: Any, scale: float) -> None:
    for i in range(len(out)):
        out[i] = scale if _draw(seed, i) >= threshold else 0.0


def dropped(x: Tensor, rates: Sequence[float], seeds: Sequence[int]) -> Tensor:
    """Multiply each row of x, or its only one, by the `dropout_mask` of each rate and seed."""
    out, rate = pages.empty(x, len(rates), x.shape[1]), np.array(rates, np.float64)
    factors = np.stack([0 * rate, 1 / (1 - rate)], 1).astype(out.numpy().dtype)
    draws = np.array(seeds, np.uint64), (rate * 2.0**64).astype(np.uint64)
    launch(_dropped, x.detach().numpy(), *draws, factors, out.numpy())
    return out


@kernel
def _dropped(x: Array, seeds: Array, thresholds: Array, factors: Array, out: Array) -> None:
    for row in prange(len(out)):
        x_row, out_row = x[np.int64(row) % len(x)], out[row]
        seed, threshold = seeds[row], thresholds[row]
        zero, scale = factors[row, 0], factors[row, 1]
        for i in range(len(out_row)):
            out_row[i] = x_row[i] * (scale if _draw(seed, i) >= threshold else zero)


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
    y, moments = pages.empty(x, *x.shape), x.new_empty(2, x.shape[1])
    arrays = map(array, (x, weight, bias, y, moments, mean, variance, count))
    launch(_normalised, *arrays, eps, momentum)
    return y, moments


@njit(inline="always")
def _block_bounds(block: Any, rows: int) -> tuple[int, int]:
    return block * BLOCK, min((block + 1) * BLOCK, rows)


@kernel
def _normalised(
    x: Array,
    weight: Array,
    bias: Array,
    y: Array,
    moments: Array,
    running_mean: Array,
    running_variance: Array,
    count: Array,
    eps: float,
    momentum: float,
) -> None:
    width = len(weight)
    rows, n = len(x) // width, np.uint64(width)
    blocks = (rows + BLOCK - 1) // BLOCK
    sums = np.empty((blocks, 2, width), x.dtype)
    for block in prange(blocks):
        # The sums are taken about the block's first row, so that a mean far from 0 costs no digits.
        first, end = _block_bounds(np.int64(block), rows)
        total, squares, origin = sums[block, 0], sums[block, 1], np.uint64(first) * n
        for c in range(n):
            total[c] = squares[c] = 0
        for row in range(first, end):
            at = np.uint64(row) * n
            for c in range(n):
                deviation = x[at + c] - x[origin + c]
                total[c] += deviation
                squares[c] += deviation * deviation
    for k in range(width):
        mean = all_squares = 0.0
        for b in range(blocks):
            low, high = _block_bounds(b, rows)
            mean += (np.float64(x[low * width + k]) * (high - low) + sums[b, 0, k]) / rows
        for b in range(blocks):
            low, high = _block_bounds(b, rows)
            shift = x[low * width + k] - mean
            all_squares += sums[b, 1, k] + shift * (2.0 * sums[b, 0, k] + shift * (high - low))
        moments[k], moments[width + k] = mean, 1 / np.sqrt(all_squares / rows + eps)
        running_mean[k] += momentum * (mean - running_mean[k])
        running_variance[k] += momentum * (all_squares / (rows - 1) - running_variance[k])
    count[0] += 1
    zero = x.dtype.type(0)
    for block in prange(blocks):
        for row in range(*_block_bounds(np.int64(block), rows)):
            at = np.uint64(row) * n
            for c in range(n):
                z = (x[at + c] - moments[c]) * moments[n + c] * weight[c] + bias[c]
                y[at + c] = zero if z <= 0 else z


def norm_gradient(
    gradient: Tensor, x: Tensor, weight: Tensor, bias: Tensor, moments: Tensor
) -> tuple[Tensor, ...]:
    gradients = pages.empty(x, *x.shape), torch.empty_like(weight), torch.empty_like(bias)
    launch(_norm_gradient, *map(array, (gradient, x, weight, bias, moments, *gradients)))
    return gradients


@kernel
def _norm_gradient(
    gradient: Array,
    x: Array,
    weight: Array,
    bias: Array,
    moments: Array,
    grad_x: Array,
    grad_weight: Array,
    grad_bias: Array,
) -> None:
    width, zero = len(weight), x.dtype.type(0)
    rows, n = len(x) // width, np.uint64(width)
    blocks, share = (rows + BLOCK - 1) // BLOCK, x.dtype.type(1 / rows)
    sums = np.empty((blocks, 2, width), x.dtype)
    for block in prange(blocks):
        total, weighted = sums[block, 0], sums[block, 1]
        for c in range(n):
            total[c] = weighted[c] = 0
        for row in range(*_block_bounds(np.int64(block), rows)):
            at = np.uint64(row) * n
            for c in range(n):
                standardised, grad_y = (x[at + c] - moments[c]) * moments[n + c], gradient[at + c]
                passed = grad_y if standardised * weight[c] + bias[c] > 0 else zero
                total[c] += passed
                weighted[c] += passed * standardised
    for k in range(width):
        bias_sum = weight_sum = 0.0
        for b in range(blocks):
            bias_sum, weight_sum = bias_sum + sums[b, 0, k], weight_sum + sums[b, 1, k]
        grad_bias[k], grad_weight[k] = bias_sum, weight_sum
    for block in prange(blocks):
        for row in range(*_block_bounds(np.int64(block), rows)):
            at = np.uint64(row) * n
            for c in range(n):
                standardised, grad_y = (x[at + c] - moments[c]) * moments[n + c], gradient[at + c]
                passed = grad_y if standardised * weight[c] + bias[c] > 0 else zero
                correction = (grad_bias[c] + standardised * grad_weight[c]) * share
                grad_x[at + c] = (passed - correction) * moments[n + c] * weight[c]


# In a stack each thread takes whole members, whose numbers stay in its cache between the passes.
_member_normalised, _member_norm_gradient = _normalised.serial, _norm_gradient.serial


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
    y, moments = pages.empty(x, *x.shape), x.new_empty(len(x), 2, x.shape[2])
    arrays = map(_by_member, (x, weight, bias, y, moments, mean, variance, count))
    launch(_stacked_normalised, rows.numpy(), *arrays, eps, momentum)
    return y, moments


def _by_member(tensor: Tensor) -> Array:
    """Return a NumPy view of a contiguous tensor, with a flat row for each member."""
    return array(tensor).reshape(len(tensor), -1)


@kernel
def _stacked_normalised(
    rows: Array,
    x: Array,
    weight: Array,
    bias: Array,
    y: Array,
    moments: Array,
    mean: Array,
    variance: Array,
    count: Array,
    eps: float,
    momentum: float,
) -> None:
    for m in prange(len(rows)):
        end = rows[m] * weight.shape[1]
        _member_normalised(
            x[m][:end],
            weight[m],
            bias[m],
            y[m][:end],
            moments[m],
            mean[m],
            variance[m],
            count[m],
            eps,
            momentum,
        )
        for at in range(end, y.shape[1]):
            y[m, at] = 0


def stacked_norm_gradient(
    gradient: Tensor, x: Tensor, rows: Tensor, weight: Tensor, bias: Tensor, moments: Tensor
) -> tuple[Tensor, ...]:
    gradients = pages.empty(x, *x.shape), x.new_empty(weight.shape), x.new_empty(bias.shape)
    arrays = map(_by_member, (gradient, x, weight, bias, moments, *gradients))
    launch(_stacked_norm_gradient, rows.numpy(), *arrays)
    return gradients


@kernel
def _stacked_norm_gradient(
    rows: Array,
    gradient: Array,
    x: Array,
    weight: Array,
    bias: Array,
    moments: Array,
    grad_x: Array,
    grad_weight: Array,
    grad_bias: Array,
) -> None:
    for m in prange(len(rows)):
        end = rows[m] * weight.shape[1]
        _member_norm_gradient(
            gradient[m][:end],
            x[m][:end],
            weight[m],
            bias[m],
            moments[m],
            grad_x[m][:end],
            grad_weight[m],
            grad_bias[m],
        )
        for at in range(end, grad_x.shape[1]):
            grad_x[m, at] = 0
