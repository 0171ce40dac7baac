"""Dropout. On the CPU, drawing torch's own mask is much of a training step on a sparse graph."""

from __future__ import annotations

import torch
from torch import Tensor


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    usual = x.is_cpu and x.dtype in (torch.float32, torch.float64)
    if not (training and usual and 0 < rate < 1) or torch.compiler.is_compiling():
        return torch.nn.functional.dropout(x, rate, training)
    from unified.kernels import numba_backend

    # The seed is torch's, so its generator's state still decides every mask.
    seed = int(torch.randint(2**62, (), device=x.device))
    mask = numba_backend.dropout_mask(x.numel(), x.dtype, rate, seed)
    return x * mask.as_strided(x.shape, torch.empty_like(x).stride())
