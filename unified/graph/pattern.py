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
    """Where the loops stand in a graph's list of arcs."""

    other_arcs: Tensor  # the positions of the arcs that are no loops
    loop_arcs: Tensor  # the positions of the loops
    vertices: Tensor  # the vertex of each of those loops


def _returning(place: Tensor, loops: Loops | None) -> Callable[[], Any]:
    """Make a function that returns this pair. Unlike a lambda, it can be pickled."""
    return functools.partial(tuple, (place, loops))


def _with_one_loop_each(ends: Tensor, num_vertices: int) -> tuple[Tensor, Loops]:
    """Remove the listed loops, and append one for each vertex, as PyG does."""
    source, target = ends.unbind()
    is_loop = source == target
    loop_arcs = is_loop.nonzero().view(-1)
    other_arcs = torch.arange(len(source), device=ends.device)
    if loop_arcs.shape[0]:
        other_arcs = other_arcs[~is_loop]
        ends = ends.index_select(1, other_arcs)
    new_loops = torch.arange(num_vertices, device=ends.device).expand(2, -1)
    loops = Loops(other_arcs, loop_arcs, source.index_select(0, loop_arcs))
    return torch.cat([ends, new_loops], 1), loops


@dataclass(frozen=True, eq=False)
class Arcs:
    """A graph's arcs as the entries of a sparse matrix, sorted by target and then by source.

    `Graph.arcs` returns one. `target`, `source` and `weight` are [entries].
    """

    pattern: Sparse
    weight: Tensor
    # Whether the graph's arcs are in the order in which its caller listed them.
    as_listed: bool
    # Returns `place` and `loops`. A batch computes them only if they are asked for.
    find_positions: Callable[[], tuple[Tensor, Loops | None]]

    @classmethod
    def index(cls, ends: Tensor, shape: tuple[int, int], add_loops: bool, as_listed: bool) -> Arcs:
        """Index the arcs `ends` [2, arcs], with weights of 1. `shape` is (targets, sources)."""
        loops = None
        if add_loops:
            ends, loops = _with_one_loop_each(ends, shape[0])
        source, target = ends.unbind()
        pattern, place = Sparse.indexing(target, source, shape)
        return cls(pattern, pattern.values[:, 0], as_listed, _returning(place, loops))

    def to(self, device: torch.device) -> Arcs:
        """Move what `index` returned to another device. The weights of the result are 1."""
        pattern = Sparse.ones(self.pattern.rows.to(device), self.pattern.columns.to(device))
        place, loops = self.place.to(device), self.loops
        if loops is not None:
            loops = Loops(*(tensor.to(device) for tensor in loops))
        return Arcs(pattern, pattern.values[:, 0], self.as_listed, _returning(place, loops))

    @functools.cached_property
    def _positions(self) -> tuple[Tensor, Loops | None]:
        return self.find_positions()

    @property
    def place(self) -> Tensor:
        """The position of each entry in PyG's list of arcs.

        That list is the graph's own. With loops, it holds the graph's other arcs and then one loop
        for each vertex.
        """
        return self._positions[0]

    @property
    def loops(self) -> Loops | None:
        """The graph's own loops, or None if the arcs were indexed without adding any."""
        return self._positions[1]

    @property
    def target(self) -> Tensor:
        return self.pattern.targets

    @property
    def source(self) -> Tensor:
        return self.pattern.rows.index

    def ordered(self, values: Tensor, on_loops: Tensor | None = None) -> Tensor:
        """Reorder values with a row for each arc of `graph.edge_index` to a row for each entry.

        With `loops`, each vertex's loop gets its row of `on_loops`. Without that it gets, as in
        PyG, the value of the vertex's last listed loop, or else 1.
        """
        if self.loops is not None:
            if on_loops is None:
                ones = values.new_ones(self.pattern.shape[0], *values.shape[1:])
                on_loops = ones.index_put((self.loops.vertices,), values[self.loops.loop_arcs])
            values = torch.cat([values.index_select(0, self.loops.other_arcs), on_loops])
        return values.index_select(0, self.place)

    def matrix(self, values: Tensor) -> Sparse:
        """Return the sparse matrix that holds these values, [entries] or [entries, K]."""
        return self.pattern.with_values(values[:, None] if values.dim() == 1 else values)

    def at_sources(self, values: Tensor) -> Tensor:
        """Give each entry its source's row of `values`, which has a row for each vertex."""
        return values.index_select(0, self.source)

    def at_targets(self, values: Tensor) -> Tensor:
        """Give each entry its target's row of `values`, which has a row for each vertex."""
        return values.index_select(0, self.target)

    def sums(self, values: Tensor, outwards: bool = False) -> Tensor:
        """Sum, for each vertex, the entries that end at it. With `outwards`, those that start."""
        num_targets, num_sources = self.pattern.shape
        total = values.new_zeros(num_sources if outwards else num_targets, *values.shape[1:])
        return total.index_add(0, self.source if outwards else self.target, values)

    def shares(self, dtype: torch.dtype) -> Tensor:
        """Return the weights of a mean: for each entry, 1 over the in-degree of its target."""
        return self.at_targets(self.pattern.rows.starts.diff().to(dtype).reciprocal_())

    def dropout(self, values: Tensor, rate: float, training: bool) -> Tensor:
        """Drop entries at random. On arcs as PyG lists them, it draws the mask that PyG would."""
        if not (self.as_listed and training and rate):
            return dropout(values, rate, training)
        mask = torch.nn.functional.dropout(values.new_ones(values.shape), rate)
        return values * mask.index_select(0, self.place)
