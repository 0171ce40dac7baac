"""The results of `verify`: how far apart two routes are on a quantity, and the whole report."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Comparison:
    """The difference between two routes on one quantity.

    `error` is their largest difference, divided by the quantity's size.
    """

    routes: tuple[str, str]
    quantity: str
    dtype: torch.dtype
    error: float
    tolerance: float
    where: tuple[int, ...]
    values: tuple[float, float]

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance  # false for NaN

    def __str__(self) -> str:
        return (
            f"{self.routes[0]} vs {self.routes[1]}, {self.quantity}, {self.dtype}: relative error "
            f"{self.error:.2e} (limit {self.tolerance:.1e}) at {list(self.where)}, "
            f"{self.values[0]:.9g} vs {self.values[1]:.9g}"
        )


@dataclass(frozen=True)
class Report:
    """The result of `verify`. `notes` say what was not checked at full size, or not at all.

    `cause` is set where the routes can't be compared, because something is not finite.

    It also has `passed`, `failures` and `largest_error(dtype=None)`. Each comparison has its
    `routes`, `quantity`, `dtype`, `error` and `tolerance`, `where` it is largest, and the two
    `values` there.
    """

    layer: str
    comparisons: tuple[Comparison, ...]
    notes: tuple[str, ...]
    cause: str = ""

    @property
    def failures(self) -> tuple[Comparison, ...]:
        return tuple(comparison for comparison in self.comparisons if not comparison.passed)

    @property
    def passed(self) -> bool:
        return bool(self.comparisons) and not self.failures

    def largest_error(self, dtype: torch.dtype | None = None) -> float:
        errors = [
            comparison.error for comparison in self.comparisons if dtype in (None, comparison.dtype)
        ]
        return float(np.max(errors))

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        if self.cause:
            return f"{self.layer}: {self.cause}"
        routes = dict.fromkeys(
            route for comparison in self.comparisons for route in comparison.routes
        )
        verdict = f"{', '.join(routes)} agree" if self.passed else "MISMATCH"
        head = f"{self.layer}: {verdict}; largest relative error {self.largest_error():.1e}"
        return "\n  ".join([head, *map(str, self.failures), *self.notes])


def magnitude(values: Tensor) -> float:
    """Return the largest absolute value, or 0 if there is none."""
    return float(torch.linalg.vector_norm(values.detach(), math.inf)) if values.numel() else 0.0


def difference(
    routes: tuple[str, str], quantity: str, a: Tensor, b: Tensor, floor: float, tolerance: float
) -> Comparison:
    """Compare two results, relative to the larger of their magnitudes and `floor`."""
    if a.shape != b.shape:
        quantity = f"{quantity} of shapes {list(a.shape)} and {list(b.shape)}"
        return Comparison(routes, quantity, a.dtype, math.inf, tolerance, (), (math.nan, math.nan))
    gap = (a - b).abs_()
    where = tuple(map(int, np.unravel_index(int(gap.argmax()), gap.shape)))  # NaN ranks highest
    size = max(magnitude(a), magnitude(b), floor) or 1.0
    values = float(a[where]), float(b[where])
    return Comparison(routes, quantity, a.dtype, float(gap[where]) / size, tolerance, where, values)
