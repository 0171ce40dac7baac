"""The arcs of one `edge_index`: gathering along them, and their index for the sparse kernels.

A tensor with a row for each arc is always in the order of the `edge_index`. Only the kernels see
the order of a sparse matrix's entries.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from unified.acceleration.recent import Recent, is_comparable
from unified.graph.sparse import Sparse
from unified.kernels import forks, modes

# What a tensor has a row for: each source, each target or each arc. A constant has one row.
SOURCE, TARGET, ARC, CONSTANT = "source", "target", "arc", "constant"
ENDS = (SOURCE, TARGET)


def take_rows(x: Tensor, index: Tensor) -> Tensor:
    """Return x[index]. torch picks single numbers several times faster than rows of one."""
    if x.dim() > 1 and x.shape[1:].numel() == 1:
        return x.reshape(-1).index_select(0, index).view(-1, *x.shape[1:])
    return x.index_select(0, index)


def as_column(values: Tensor, like: Tensor) -> Tensor:
    """Give a number for each row as many axes as `like` has, so that the two broadcast."""
    return values.reshape(-1, *[1] * (like.dim() - 1))


class Wiring:
    """A private copy of an `edge_index`, and all that is derived from it alone.

    With `reverse`, messages flow from its second row to its first.
    """

    def __init__(self, edge_index: Tensor, reverse: bool) -> None:
        rows = edge_index.unbind()
        self.index = dict(zip(ENDS, rows[::-1] if reverse else rows, strict=True))
        self.count = edge_index.shape[1]
        lowest, *highest = torch.stack([edge_index.min(), *edge_index.amax(1)]).tolist()
        self._highest = dict(zip(ENDS, highest[::-1] if reverse else highest, strict=True))
        self._has_negative = lowest < 0
        self._patterns: dict[tuple[int, int], Pattern] = {}
        self._degrees: dict[tuple[str, int], tuple[Tensor, Tensor]] = {}

    def fits(self, end: str, vertices: int) -> bool:
        """Say whether each arc's end is one of so many vertices. The kernels don't check."""
        return not self._has_negative and self._highest[end] < vertices

    def needs(self, end: str) -> int:
        """Return the least number of vertices that this end of the arcs fits."""
        return int(self._highest[end]) + 1

    def at_arcs(self, role: str, x: Tensor) -> Tensor:
        """Return a row of x for each arc. A constant keeps its one row."""
        return take_rows(x, self.index[role]) if role in ENDS else x

    def pattern(self, targets: int, sources: int = 0) -> Pattern:
        """Return the arcs as the entries of a matrix of this shape. By default any width serves."""
        shape = targets, sources or max(targets, self.needs(SOURCE))
        if shape not in self._patterns:
            with modes.outside_modes():
                self._patterns[shape] = Pattern(self, shape)
        return self._patterns[shape]

    def degrees(self, end: str, vertices: int) -> Tensor:
        """Return the number of arcs that have each vertex at this end."""
        return self._counted(end, vertices)[0]

    def unused(self, end: str, vertices: int) -> Tensor:
        """Return the vertices that no arc has at this end."""
        return self._counted(end, vertices)[1]

    def _counted(self, end: str, vertices: int) -> tuple[Tensor, Tensor]:
        if (end, vertices) not in self._degrees:
            with modes.outside_modes():
                index = self.index[end]
                degrees = index.new_zeros(vertices).index_add_(0, index, torch.ones_like(index))
                self._degrees[end, vertices] = degrees, (degrees == 0).nonzero().view(-1)
        return self._degrees[end, vertices]

    def made_safe(self, role: str, x: Tensor, always: bool = False) -> Tensor:
        """Return x with a row that is gathered in place of each that is not.

        PyG never computes on the others, so they must not bring NaN into a gradient. Finite rows
        are harmless, and stay, unless the function that follows has poles: then pass `always`.
        """
        if role not in ENDS or not len(unused := self.unused(role, len(x))):
            return x
        can_look = x.is_cpu and not (always or modes.transformed())
        if can_look and x.detach().index_select(0, unused).isfinite().all():
            return x
        stand_in = x.detach().index_select(0, self.index[role][:1])
        return x.where(as_column(self.degrees(role, len(x)) > 0, x), stand_in)


class Pattern:
    """The arcs as the entries of a sparse matrix [targets, sources]."""

    def __init__(self, wiring: Wiring, shape: tuple[int, int]) -> None:
        forks.expect_threads()
        self.ones, self._place = Sparse.indexing(wiring.index[TARGET], wiring.index[SOURCE], shape)
        self._unweighted: dict[tuple[torch.dtype, bool], Sparse] = {}
        self._constants = Recent(2)

    @functools.cached_property
    def _rank(self) -> Tensor:
        """The entry of each arc."""
        with modes.outside_modes():
            entries = torch.arange(len(self._place), dtype=torch.int32, device=self._place.device)
            return torch.empty_like(entries).scatter_(0, self._place.long(), entries)

    def to_entries(self, on_arcs: Tensor) -> Tensor:
        return _permuted(on_arcs, self._place, self._rank)

    def to_arcs(self, on_entries: Tensor) -> Tensor:
        return _permuted(on_entries, self._rank, self._place)

    def matrix(self, weights: Tensor | None, mean: bool, dtype: torch.dtype) -> Sparse:
        """Return the matrices of `weights` [arcs, H], or of ones. A `mean` divides by degrees."""
        if weights is None:
            if (dtype, mean) not in self._unweighted:
                with modes.outside_modes():
                    matrix = self._holding(self.ones.values.to(dtype), mean)
                    self._unweighted[dtype, mean] = matrix.prepared_for_batch(dtype)
            return self._unweighted[dtype, mean]

        def weighted(values: Tensor) -> Sparse:
            return self._holding(self.to_entries(values), mean)

        # Without gradients, weights that are new on each call would pass for constants.
        if weights.shape[1] == 1 and torch.is_grad_enabled() and is_comparable(weights):
            return self._constants.get(
                mean, [weights], lambda copy: weighted(copy).prepared_for_batch(dtype)
            )
        return weighted(weights)

    def _holding(self, values: Tensor, mean: bool) -> Sparse:
        if mean:
            degrees = self.ones.rows.starts.diff().index_select(0, self.ones.targets)
            values = values / degrees[:, None]
        return self.ones.with_values(values)


def _permuted(x: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
    if modes.transformed() or not x.requires_grad:
        return take_rows(x, order)
    return _Permuted.apply(x, order, inverse)


class _Permuted(torch.autograd.Function):
    """A permutation of rows. Its gradient is the inverse one, which is far faster than a sum."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
        ctx.orders = inverse, order
        return take_rows(x, order).detach()  # a view would refuse to be changed in place

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _permuted(gradient.contiguous(), *ctx.orders), None, None
