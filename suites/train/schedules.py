"""The learning rate of each epoch."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from suites.config.recipes import TrainingSettings

# The share of the epochs over which the rate is warmed up, unless `warm_up` says otherwise.
WARM_UP_SHARE = 0.05
# A loss has fallen if it is lower by this share, as in torch's `ReduceLROnPlateau`.
PLATEAU_THRESHOLD = 1e-4


def rate_at(settings: TrainingSettings, epoch: int) -> float:
    """Return the rate of this epoch, counted from 0, before any halving on a plateau."""
    rate = settings.rate * settings.rate_decay**epoch
    if settings.schedule != "cosine":
        return rate
    warm_up = settings.warm_up
    if warm_up is None:
        warm_up = math.ceil(WARM_UP_SHARE * settings.epochs)
    if epoch < warm_up:
        return rate * (epoch + 1) / warm_up
    progress = (epoch - warm_up) / max(settings.epochs - warm_up, 1)
    return rate * (1 + math.cos(math.pi * progress)) / 2


def set_rate(
    groups: Iterable[dict[str, Any]],
    settings: TrainingSettings,
    epoch: int,
    plateau: Tensor | None = None,
) -> None:
    """Give an optimiser's parameter groups the rate of this epoch, without waiting for a GPU."""
    rate: float | Tensor = rate_at(settings, epoch)
    if plateau is not None and settings.schedule == "plateau":
        rate = rate * factor_of(plateau)
    for group in groups:
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = float(rate)


def no_plateau(device: torch.device) -> Tensor:
    """Return the first state of the schedule `plateau`.

    The state has the lowest loss so far, the epochs since then, and the factor of the rate.
    """
    return torch.tensor([math.inf, 0, 1], dtype=torch.float64, device=device)


def factor_of(plateau: Tensor) -> Tensor:
    return plateau[..., 2]


def after_epoch(plateau: Tensor, loss: Tensor, settings: TrainingSettings) -> Tensor:
    """Return the state [..., 3] after an epoch with this loss [...]."""
    lowest, stale, factor = plateau.unbind(-1)
    has_fallen = loss < lowest * (1 - PLATEAU_THRESHOLD)
    lowest, stale = torch.where(has_fallen, loss, lowest), torch.where(has_fallen, 0, stale + 1)
    halves = stale > settings.plateau_epochs
    return torch.stack([lowest, stale.where(~halves, 0), factor.where(~halves, factor / 2)], -1)
