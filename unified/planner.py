"""Choosing the order in which Θ, S and x are contracted.

Each form counts the work of each order from the shapes alone; this module prices it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from unified.graph.sparse import Sparse
from unified.kernels.modes import wants_gradient

PROPAGATE_FIRST = "propagate-first"  # Θ·(S·x)
MIX_FIRST = "mix-first"  # S·(Θ·x)
WEIGHTS_FIRST = "weights-first"  # (Θ·S)·x
ORDERS = (PROPAGATE_FIRST, MIX_FIRST, WEIGHTS_FIRST)


class Shapes(NamedTuple):
    """The sizes of one call, and the gradients that it needs."""

    batch: int
    sources: int
    p: int
    q: int
    sparse: bool  # whether x is sparse
    x_gradient: bool
    theta_gradient: bool
    device: str

    @property
    def passes(self) -> int:
        """The number of products of x with Θ: one for the output, and one for each gradient."""
        return 1 + self.x_gradient + self.theta_gradient

    @property
    def before(self) -> int:
        """The number of products with a fixed operator that is applied before Θ."""
        return 1 + self.x_gradient

    @property
    def after(self) -> int:
        """The number of products with a fixed operator that is applied after Θ."""
        return 1 + (self.x_gradient or self.theta_gradient)


def shapes_of(x: Tensor | Sparse, theta: Tensor) -> Shapes:
    recording = torch.is_grad_enabled()
    return Shapes(
        batch=math.prod(x.shape[:-2]),
        sources=x.shape[-2],
        p=theta.shape[1],
        q=theta.shape[0],
        sparse=isinstance(x, Sparse),
        x_gradient=recording and isinstance(x, Tensor) and wants_gradient(x),
        theta_gradient=recording and wants_gradient(theta),
        device=x.device.type,
    )


class Work(NamedTuple):
    """The operations that one order of contraction takes."""

    dense: float = 0  # multiply-adds in dense products
    sparse: float = 0  # multiply-adds in sparse products
    moved: float = 0  # numbers written to intermediate results
    calls: float = 0  # kernels launched


# Nanoseconds for each unit of Work. The benchmark's planner cases check the CPU's. The GPU's are
# derived from the bandwidth and arithmetic of an H200, and have not been measured.
PRICES = {"cpu": Work(0.017, 0.07, 0.4, 60_000), "cuda": Work(0.00007, 0.001, 0.003, 5_000)}


def estimate_ms(work: Work, device: str) -> float:
    prices = PRICES.get(device, PRICES["cuda"])
    return sum([amount * price for amount, price in zip(work, prices, strict=True)]) / 1e6


def choose(options: Mapping[str, Work], shapes: Shapes, wanted: str = "auto") -> str:
    """Return the cheapest of the orders on offer, or the one that was asked for."""
    if wanted != "auto":
        if wanted not in options:
            raise ValueError(f"order {wanted!r} can't run here: use auto, {', '.join(options)}")
        return wanted
    if shapes.sparse and MIX_FIRST in options:
        return MIX_FIRST  # the only order that keeps x sparse
    cheapest, lowest_cost = "", float("inf")
    for order, work in options.items():
        cost = estimate_ms(work, shapes.device)
        if cost < lowest_cost:
            cheapest, lowest_cost = order, cost
    return cheapest
