"""Deciding what `verify` runs on the whole problem and what on a part, within its budget."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from unified.verification.problems import Problem
from unified.verification.routes import Scope, routes_of

# The dense route gets this many bytes of S; past that, it runs on a smaller problem.
DENSE_BUDGET = 32 << 20


class Stage(NamedTuple):
    """One round of comparisons: the routes of a scope, on one problem in one type."""

    problem: Problem
    dtype: torch.dtype
    scope: Scope

    def prepared(self) -> Problem:
        """Return a copy of the problem to run on."""
        # At the largest sizes x's gradient is worth its memory only to a caller who needs it.
        x = self.problem.x
        is_small = self.scope in (Scope.ALL, Scope.WITHOUT_DENSE)
        x_gradient = is_small or (isinstance(x, Tensor) and x.requires_grad)
        return self.problem.copied(self.dtype, x_gradient)


def plan(
    whole: Problem, dtypes: Sequence[torch.dtype], memory: int, max_arcs: int | None
) -> tuple[list[Stage], list[str]]:
    """Return the stages to run, and notes on what they leave out.

    Past `max_arcs`, a sample stands in for the whole problem, if the layer is defined on one.
    """
    if whole.graph and max_arcs is not None and whole.arcs > max_arcs:
        vertices = max(1, whole.graph.num_vertices * max_arcs // whole.arcs)
        sample = whole.part(lambda part: part.arcs <= max_arcs, vertices)
        if sample.graph and _is_defined(sample, Scope.OPTIMISED_ONLY):
            stages, notes = _within_memory(sample, dtypes, memory, "on the sample")
            size = f"{sample.graph.num_vertices:,} vertices and {sample.graph.num_arcs:,} arcs"
            note = f"to save time, nothing was compared at full size: the sample had {size}"
            return stages, [note, *notes]
    return _within_memory(whole, dtypes, memory, "at full size")


def _within_memory(
    whole: Problem, dtypes: Sequence[torch.dtype], memory: int, extent: str
) -> tuple[list[Stage], list[str]]:
    """Plan every route in every type on the whole problem or, failing that, on a part.

    `extent` is how the notes refer to the whole problem.
    """
    dense_limit = min(DENSE_BUDGET, memory // 8) // 8  # in numbers of float64
    if whole.dense_size <= dense_limit and _fits(whole.base_size + whole.reference_size, memory):
        return _stages(whole, dtypes, Scope.ALL), []

    def part_fits(part: Problem) -> bool:
        # No part is smaller than its Θ, and x may be as large as that.
        size = part.reference_size - part.parameter_count
        return part.dense_size <= dense_limit and _fits(size, memory)

    part = whole.part(part_fits)
    if part.x.shape == whole.x.shape and part.dense_size == whole.dense_size:
        return _stages(whole, dtypes, Scope.ALL), []
    can_run_dense = _dense_is_in_budget(whole) or not whole.layer._has_form
    if can_run_dense and not _is_defined(part, Scope.ALL):
        return _without_a_part(whole, dtypes, memory, extent)
    stages, notes = _at_full_size(whole, part, dtypes, memory, dense_limit, extent)
    return stages + _stages(part, dtypes, Scope.ALL), notes


def _without_a_part(
    whole: Problem, dtypes: Sequence[torch.dtype], memory: int, extent: str
) -> tuple[list[Stage], list[str]]:
    """Plan for a layer that can run only on its whole graph."""
    note = f"the layer is not defined on a part of its graph, so it ran {extent}"
    if not _dense_is_in_budget(whole):
        dtypes = [_narrowest(dtypes)]
    elif isinstance(whole.x, Tensor) or _fits(whole.reference_size, memory):
        return _stages(whole, dtypes, Scope.ALL), [note]
    return _stages(whole, dtypes, Scope.DENSE_ONLY), [f"{note}, against its dense S alone"]


def _at_full_size(
    whole: Problem,
    part: Problem,
    dtypes: Sequence[torch.dtype],
    memory: int,
    dense_limit: int,
    extent: str,
) -> tuple[list[Stage], list[str]]:
    """Plan what runs on the whole problem beside the part. The narrowest type always does."""
    narrowest, part_size = _narrowest(dtypes), f"{part.x.shape[-2]} vertices"
    if not _fits(whole.reference_size, memory, narrowest):
        note = (
            f"to save memory, the routes met on {part_size}; "
            f"{extent}, the form was checked against itself on torch's kernels"
        )
        return [Stage(whole, narrowest, Scope.TORCH_KERNELS)], [note]
    size = whole.base_size + whole.reference_size
    fitting = [dtype for dtype in dtypes if _fits(size, memory, dtype)]
    chosen = list(dict.fromkeys([*fitting, narrowest]))
    notes = []
    if whole.dense_size > dense_limit:
        notes.append(f"the dense S is over budget: it ran on {part_size}")
    if set(dtypes) - set(chosen):
        notes.append(f"to save memory, float64 was compared on {part_size} only")
    return _stages(whole, chosen, Scope.WITHOUT_DENSE), notes


def _stages(problem: Problem, dtypes: Sequence[torch.dtype], scope: Scope) -> list[Stage]:
    return [Stage(problem, dtype, scope) for dtype in dtypes]


def _fits(numbers: int, memory: int, dtype: torch.dtype = torch.float64) -> bool:
    return numbers * dtype.itemsize <= memory


def _dense_is_in_budget(problem: Problem) -> bool:
    return _fits(problem.dense_size, DENSE_BUDGET)


def _narrowest(dtypes: Sequence[torch.dtype]) -> torch.dtype:
    return min(dtypes, key=lambda dtype: dtype.itemsize)


def _is_defined(part: Problem, scope: Scope) -> bool:
    """Say whether every route of the scope gives a finite output on this part.

    A user's layer may be made for its own graph, or divide by a degree that the part lacks.
    """
    problem = part.copied(torch.float64, x_gradient=scope is Scope.ALL)
    try:
        with torch.no_grad():
            routes = routes_of(problem, scope, sparse=False).values()
            return all(route(problem.x).isfinite().all() for route in routes)
    except Exception:
        return False
