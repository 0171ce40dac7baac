"""A graph's arcs as the entries of a sparse matrix, for putting values on them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from unified.kernels.dropout import dropout
from unified.sparse import Sparse


class Loops(NamedTuple):
    """Which of the listed arcs are no loops, which are, and at which vertices those lie."""

    others: Tensor
    given: Tensor
    vertices: Tensor


@dataclass(frozen=True, eq=False)
class Arcs:
    """One entry for each arc, by target and then by source. See `Graph.arcs`.

    `target`, `source` and `weight` are [entries]. `place` is where each entry stands in PyG's
    list: that of the graph or, with `loops`, its other arcs and then one loop for each vertex.
    """

    pattern: Sparse
    target: Tensor
    place: Tensor
    loops: Loops | None
    weight: Tensor
    as_listed: bool

    @classmethod
    def index(cls, ends: Tensor, vertices: int, loops: bool, as_listed: bool) -> Arcs:
        """With weights of 1."""
        (source, target), found = ends, None
        if loops:
            others, given = (source != target).nonzero()[:, 0], (source == target).nonzero()[:, 0]
            found = Loops(others.int(), given, source[given])
            every = torch.arange(vertices, device=ends.device)
            source, target = torch.cat([source[others], every]), torch.cat([target[others], every])
        pattern, place = Sparse.indexing(target, source, (vertices, vertices))
        return cls(pattern, target[place].int(), place, found, pattern.values[:, 0], as_listed)

    def to(self, device: torch.device) -> Arcs:
        """Of what `index` gave."""
        rows, columns = self.pattern.rows.to(device), self.pattern.columns.to(device)
        ones = torch.ones((), dtype=torch.float64, device=device).expand(len(self.place), 1)
        loops = self.loops and Loops(*(part.to(device) for part in self.loops))
        target, place = self.target.to(device), self.place.to(device)
        return Arcs(Sparse(ones, rows, columns), target, place, loops, ones[:, 0], self.as_listed)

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
        return self.at_targets(self.pattern.rows.starts.diff().to(dtype).reciprocal())

    def dropout(self, values: Tensor, rate: float, training: bool) -> Tensor:
        """On arcs as PyG lists them, it draws the mask that PyG's layer would."""
        if not (self.as_listed and training and rate):
            return dropout(values, rate, training)
        mask = torch.nn.functional.dropout(values.new_ones(values.shape), rate)
        return values * mask.index_select(0, self.place)
