"""`pairs.rectified` with a term from each entry's features, a cacheful of entries at a time.

It is plain torch on every back end, and keeps no tensor of entries × channels.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, leaky_relu_

from unified.kernels import modes

# Numbers in a chunk. A GPU is better off with fewer launches.
CHUNK = {"cpu": 1 << 18, "cuda": 1 << 24}


def rectified(
    j: Tensor, i: Tensor, slope: float,
    here: Tensor, there: Tensor, features: Tensor, lift: Tensor, probe: Tensor,
) -> Tensor:  # fmt: skip
    """out[e,h] = Σ_c probe[h,c] · LeakyReLU(here[j[e]] + there[i[e]] + features[e] · lift)[h,c].

    `here` and `there` are [vertices, H · C], `lift` is [D, H · C] and `probe` is [H, C].
    """
    run = _whole if modes.transformed() else _Chunked.apply
    return run(j, i, slope, here, there, features, lift, probe)


def _whole(j: Tensor, i: Tensor, slope: float, *given: Tensor) -> Tensor:
    here, there, features, lift, probe = given
    sums = here.index_select(0, j) + there.index_select(0, i) + features @ lift
    return (leaky_relu(sums, slope).unflatten(1, probe.shape) * probe).sum(2)


def _sums(j: Tensor, i: Tensor, *given: Tensor) -> Iterator[tuple[slice, Tensor]]:
    here, there, features, lift = given
    step = max(1, CHUNK.get(here.device.type, CHUNK["cuda"]) // max(1, here.shape[1]))
    for part in (slice(at, at + step) for at in range(0, len(j), step)):
        sums = here.index_select(0, j[part]).add_(there.index_select(0, i[part]))
        yield part, sums.addmm_(features[part], lift)


class _Chunked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, j: Tensor, i: Tensor, slope: float, *given: Tensor) -> Tensor:
        ctx.save_for_backward(j, i, *given)
        ctx.slope, probe = slope, given[-1]
        out = probe.new_empty(len(j), len(probe))
        for part, sums in _sums(j, i, *given[:-1]):
            out[part] = leaky_relu_(sums, slope).unflatten(1, probe.shape).mul_(probe).sum(2)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        j, i, *given = ctx.saved_tensors
        here, there, features, lift, probe = given
        plainly = torch.is_grad_enabled() or modes.transformed(gradient)
        if plainly:  # in one piece, and with nothing in place
            with torch.no_grad():
                sums = here[j] + there[i] + features @ lift
            terms = _slopes(gradient, sums, probe, ctx.slope)
            of_here = torch.zeros_like(here).index_add(0, j, terms)
            of_there = torch.zeros_like(there).index_add(0, i, terms)
            of_features, of_lift = terms @ (lift * probe.flatten()).T, features.T @ terms
        else:
            of_here, of_there, of_features, of_lift = map(torch.zeros_like, given[:-1])
            back = (lift * probe.flatten()).T
            for part, sums in _sums(j, i, *given[:-1]):
                terms = _slopes(gradient[part], sums, probe, ctx.slope)
                of_here.index_add_(0, j[part].long(), terms)
                of_there.index_add_(0, i[part].long(), terms)
                of_lift.addmm_(features[part].T, terms)
                if ctx.needs_input_grad[5]:
                    of_features[part] = terms @ back
        # LeakyReLU(z) = z · LeakyReLU′(z), so the same sums give the probe's gradient.
        of_probe = (of_here * here).sum(0) + (of_there * there).sum(0) + (of_lift * lift).sum(0)
        of_here, of_there, of_lift = (one * probe.flatten() for one in (of_here, of_there, of_lift))
        return None, None, None, of_here, of_there, of_features, of_lift, of_probe.view(probe.shape)


def _slopes(gradient: Tensor, sums: Tensor, probe: Tensor, slope: float) -> Tensor:
    sums = sums.unflatten(1, probe.shape)
    terms = torch.ops.aten.leaky_relu_backward(
        gradient[:, :, None].expand_as(sums), sums, slope, False
    )
    return terms.reshape(len(sums), probe.numel())
