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

PROPAGATE_FIRST, MIX_FIRST, WEIGHTS_FIRST = ORDERS = (
    "propagate-first",
    "mix-first",
    "weights-first",
)


class Shapes(NamedTuple):
    batch: int
    sources: int
    p: int
    q: int
    sparse: bool  # whether x is
    x_gradient: bool
    theta_gradient: bool
    device: str

    @property
    def passes(self) -> int:
        """How often a product of x with Θ is paid for: once, and once for each gradient."""
        return 1 + self.x_gradient + self.theta_gradient

    @property
    def before(self) -> int:
        """How often a fixed operator is paid for when it comes before Θ."""
        return 1 + self.x_gradient

    @property
    def after(self) -> int:
        """The same, when it comes after Θ."""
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
    """The cheapest of the orders on offer, or the one that was asked for."""
    if wanted != "auto":
        if wanted not in options:
            raise ValueError(f"order {wanted!r} can't run here: use auto, {', '.join(options)}")
        return wanted
    if shapes.sparse and MIX_FIRST in options:
        return MIX_FIRST  # the only order that keeps x sparse
    best, lowest = "", float("inf")
    for order, work in options.items():
        if (cost := estimate_ms(work, shapes.device)) < lowest:
            best, lowest = order, cost
    return best
