"""A graph's arcs as the entries of a sparse matrix, for putting values on them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from unified.graph.sparse import Sparse
from unified.kernels.dropout import dropout


class Loops(NamedTuple):
    """Which of the listed arcs are no loops, which are, and at which vertices those lie."""

    others: Tensor
    given: Tensor
    vertices: Tensor


def _giving(*values: Any) -> Callable[[], Any]:
    """Unlike a lambda, it can be pickled."""
    return functools.partial(tuple, values)


@dataclass(frozen=True, eq=False)
class Arcs:
    """One entry for each arc, by target and then by source. See `Graph.arcs`.

    `target`, `source` and `weight` are [entries]. `listed` gives `place` and `loops`.
    """

    pattern: Sparse
    weight: Tensor
    as_listed: bool
    listed: Callable[[], tuple[Tensor, Loops | None]]

    @classmethod
    def index(cls, ends: Tensor, vertices: int, loops: bool, as_listed: bool) -> Arcs:
        """With weights of 1."""
        found = None
        if loops:
            source, target = ends.unbind()
            every, looped = torch.arange(vertices, device=ends.device), source == target
            given, others = looped.nonzero().view(-1), torch.arange(len(source), device=ends.device)
            if given.shape[0]:
                ends = ends.index_select(1, others := others[~looped])
            found = Loops(others, given, source.index_select(0, given))
            ends = torch.cat([ends, every.expand(2, -1)], 1)
        source, target = ends.unbind()
        pattern, place = Sparse.indexing(target, source, (vertices, vertices))
        return cls(pattern, pattern.values[:, 0], as_listed, _giving(place, found))

    def to(self, device: torch.device) -> Arcs:
        """Of what `index` gave."""
        pattern = Sparse.ones(self.pattern.rows.to(device), self.pattern.columns.to(device))
        place, loops = self.place.to(device), self.loops
        loops = loops and Loops(*(part.to(device) for part in loops))
        return Arcs(pattern, pattern.values[:, 0], self.as_listed, _giving(place, loops))

    @functools.cached_property
    def _listed(self) -> tuple[Tensor, Loops | None]:
        return self.listed()

    @property
    def place(self) -> Tensor:
        """Where each entry stands in PyG's list: that of the graph or, with `loops`, its other
        arcs and then one loop for each vertex."""
        return self._listed[0]

    @property
    def loops(self) -> Loops | None:
        return self._listed[1]

    @property
    def target(self) -> Tensor:
        return self.pattern.targets

    @property
    def source(self) -> Tensor:
        return self.pattern.rows.index

    def ordered(self, values: Tensor, on_loops: Tensor | None = None) -> Tensor:
        """From a row for each arc of `graph.edge_index` to a row for each entry.

        With `loops`, each vertex's loop gets its row of `on_loops`. Without that it gets, as in
        PyG, the value of the vertex's last listed loop, or else 1.
        """
        if self.loops is not None:
            if on_loops is None:
                ones = values.new_ones(self.pattern.shape[0], *values.shape[1:])
                on_loops = ones.index_put((self.loops.vertices,), values[self.loops.given])
            values = torch.cat([values.index_select(0, self.loops.others), on_loops])
        return values.index_select(0, self.place)

    def matrix(self, values: Tensor) -> Sparse:
        """With these values, [entries] or [entries, K], on the entries."""
        return self.pattern.with_values(values[:, None] if values.dim() == 1 else values)

    def at_sources(self, values: Tensor) -> Tensor:
        """From a row for each vertex to a row for each entry."""
        return values.index_select(0, self.source)

    def at_targets(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.target)

    def sums(self, values: Tensor, outwards: bool = False) -> Tensor:
        """Each vertex's sum over the entries that end at it, or that start there."""
        total = values.new_zeros(self.pattern.shape[0], *values.shape[1:])
        return total.index_add(0, self.source if outwards else self.target, values)

    def shares(self, dtype: torch.dtype) -> Tensor:
        """For each entry, 1 over the number of entries that end where it does."""
        return self.at_targets(self.pattern.rows.starts.diff().to(dtype).reciprocal_())

    def dropout(self, values: Tensor, rate: float, training: bool) -> Tensor:
        """On arcs as PyG lists them, it draws the mask that PyG's layer would."""
        if not (self.as_listed and training and rate):
            return dropout(values, rate, training)
        mask = torch.nn.functional.dropout(values.new_ones(values.shape), rate)
        return values * mask.index_select(0, self.place)
