"""The scores of `pairs.rectified`, with a further term from each entry's features.

It is plain torch on every back end. It works on as many entries at a time as fit in the cache, and
keeps no tensor of entries × channels.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, leaky_relu_

from unified.kernels import modes

# How many numbers a chunk holds. A GPU is better off with fewer launches.
CHUNK = {"cpu": 1 << 18, "cuda": 1 << 24}


def rectified(
    j: Tensor,
    i: Tensor,
    slope: float,
    target: Tensor,
    source: Tensor,
    features: Tensor,
    projection: Tensor,
    probe: Tensor,
) -> Tensor:
    """Return out[e,h] = Σ_c probe[h,c] · LeakyReLU(z[e,h,c]).

    Here z[e] = target[j[e]] + source[i[e]] + features[e] · projection. `target` and `source` are
    [vertices, H · C], `projection` is [D, H · C] and `probe` is [H, C].
    """
    run = _unchunked if modes.transformed() else _Chunked.apply
    return run(j, i, slope, target, source, features, projection, probe)


def _unchunked(j: Tensor, i: Tensor, slope: float, *tensors: Tensor) -> Tensor:
    target, source, features, projection, probe = tensors
    sums = target.index_select(0, j) + source.index_select(0, i) + features @ projection
    return (leaky_relu(sums, slope).unflatten(1, probe.shape) * probe).sum(2)


def _chunked_sums(j: Tensor, i: Tensor, *tensors: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Yield each chunk's slice of the entries, and its z."""
    target, source, features, projection = tensors
    step = max(1, CHUNK.get(target.device.type, CHUNK["cuda"]) // max(1, target.shape[1]))
    for start in range(0, len(j), step):
        chunk = slice(start, start + step)
        sums = target.index_select(0, j[chunk]).add_(source.index_select(0, i[chunk]))
        yield chunk, sums.addmm_(features[chunk], projection)


class _Chunked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, j: Tensor, i: Tensor, slope: float, *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(j, i, *tensors)
        ctx.slope, probe = slope, tensors[-1]
        out = probe.new_empty(len(j), len(probe))
        for chunk, sums in _chunked_sums(j, i, *tensors[:-1]):
            out[chunk] = leaky_relu_(sums, slope).unflatten(1, probe.shape).mul_(probe).sum(2)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        j, i, *tensors = ctx.saved_tensors
        target, source, features, projection, probe = tensors
        if torch.is_grad_enabled() or modes.transformed(gradient):
            # This pass is itself differentiated or transformed, so nothing is done in place.
            with torch.no_grad():
                sums = target[j] + source[i] + features @ projection
            terms = _slopes(gradient, sums, probe, ctx.slope)
            grad_target = torch.zeros_like(target).index_add(0, j, terms)
            grad_source = torch.zeros_like(source).index_add(0, i, terms)
            grad_features = terms @ (projection * probe.flatten()).T
            grad_projection = features.T @ terms
        else:
            grad_target, grad_source, grad_features, grad_projection = map(
                torch.zeros_like, tensors[:-1]
            )
            to_features = (projection * probe.flatten()).T
            for chunk, sums in _chunked_sums(j, i, *tensors[:-1]):
                terms = _slopes(gradient[chunk], sums, probe, ctx.slope)
                grad_target.index_add_(0, j[chunk].long(), terms)
                grad_source.index_add_(0, i[chunk].long(), terms)
                grad_projection.addmm_(features[chunk].T, terms)
                if ctx.needs_input_grad[5]:
                    grad_features[chunk] = terms @ to_features
        # LeakyReLU(z) = z · LeakyReLU′(z), so the same sums give the probe's gradient.
        grad_probe = (grad_target * target).sum(0) + (grad_source * source).sum(0)
        grad_probe = grad_probe + (grad_projection * projection).sum(0)
        flat_probe = probe.flatten()
        return (
            None,
            None,
            None,
            grad_target * flat_probe,
            grad_source * flat_probe,
            grad_features,
            grad_projection * flat_probe,
            grad_probe.view(probe.shape),
        )


def _slopes(gradient: Tensor, sums: Tensor, probe: Tensor, slope: float) -> Tensor:
    """Return gradient[e,h] · LeakyReLU′(z[e,h,c]), as [entries, H · C]."""
    sums = sums.unflatten(1, probe.shape)
    terms = torch.ops.aten.leaky_relu_backward(
        gradient[:, :, None].expand_as(sums), sums, slope, False
    )
    return terms.reshape(len(sums), probe.numel())
