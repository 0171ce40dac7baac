"""Dropout. On the CPU, drawing torch's own mask is much of a training step on a sparse graph."""

from __future__ import annotations

import torch
from torch import Tensor

from unified.kernels import backends, modes


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    usual = x.is_cpu and x.dtype in (torch.float32, torch.float64)
    if not (training and usual and 0 < rate < 1) or modes.traced() or modes.transformed():
        return torch.nn.functional.dropout(x, rate, training)
    # The seed is torch's, so its generator's state still decides every mask.
    seed = int(torch.randint(2**62, (), device=x.device))
    mask = backends.run("dropout_mask", "auto", "cpu", x.numel(), x.dtype, rate, seed)
    return x * mask.as_strided(x.shape, torch.empty_like(x).stride())
