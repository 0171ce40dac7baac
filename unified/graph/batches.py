"""Batches of small graphs, cut from their disjoint union.

An operator of the union is block-diagonal, and so is its transpose. So each is prepared once, and a
batch gathers its blocks where they lie, on any device. A batch may be padded to a given size, with
vertices that have loops alone: its shapes then don't depend on which graphs it holds. So a GPU can
replay a step on it, and each member of a stack can hold other graphs.
"""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from unified.graph.arc_list import ArcList
from unified.graph.base import Graph, is_built_in
from unified.graph.pattern import Arcs, Loops
from unified.graph.sparse import Sparse
from unified.kernels import backends, modes
from unified.kernels.rows import Rows

T = TypeVar("T")


class PaddedBatchError(ValueError):
    """A padded batch was asked for its list of arcs, which only one without padding can give."""


class Spans:
    """Where each graph's items lie in the union. The items are vertices, arcs or entries.

    `starts` is [graphs + 1]. `table` [2, graphs] holds each graph's start and size on the device.
    """

    def __init__(self, starts: np.ndarray, device: torch.device) -> None:
        self.starts, self.sizes = starts, np.diff(starts)
        self.table = torch.tensor(np.stack([starts[:-1], self.sizes]), device=device)

    def count(self, chosen: Tensor) -> int:
        """Count the items of the chosen graphs, whose numbers lie on the host."""
        return int(self.counts(chosen))

    def counts(self, chosen: Tensor) -> np.ndarray:
        """Count the items of each batch of `chosen` [..., graphs]."""
        return self.sizes[chosen.numpy()].sum(-1)


class Selection(NamedTuple):
    """The items of the union that a batch holds.

    Padding repeats the union's first item, and belongs to one more graph.
    """

    which: Tensor  # for each item, its number in the union
    owner: Tensor  # for each item, the position of its graph in the batch
    shift: Tensor  # for each graph and then for the padding, how far back its items have moved


class GraphUnion:
    """All the graphs of a data set as one graph, from which batches are cut on `device`.

    The graph's `parts` must count up from 0.
    """

    def __init__(self, graph: Graph, num_graphs: int, device: torch.device) -> None:
        self.graph, self.device = graph, device
        starts = np.searchsorted(np.asarray(graph.parts), np.arange(num_graphs + 1))
        source = graph.edge_index.numpy()[0]
        self.vertices = Spans(starts, device)
        self.arcs = Spans(np.searchsorted(source, starts), device)
        self._cache: dict[Hashable, Any] = {}

    def cut(self, chosen: Tensor, room: int = 0) -> GraphBatch:
        """Return the batch of the graphs with these numbers.

        `room` is the number of vertices to pad it to, which is at least `min_padded_size(chosen)`.
        Without it there is no padding, and `chosen` must lie on the host. With it, each member of a
        running stack may choose its own graphs.
        """
        return GraphBatch(self, chosen, room)

    def min_padded_size(self, chosen: Tensor) -> int:
        """Return the fewest vertices to which each batch of `chosen` [..., graphs] can be padded.

        It leaves some vertices to spare, on which the spare entries lie.
        """
        vertices, arcs = self.vertices.counts(chosen), self.arcs.counts(chosen)
        sizes = np.maximum(vertices + vertices // 64 + 1, (vertices + arcs) / self.density)
        return math.ceil(sizes.max())

    def padded_size(self, room: int, items: Spans) -> int:
        """Return how many of these arcs or entries a batch has that is padded to `room`."""
        return math.ceil(room * self.density * self.cached(_max_fill, items))

    @functools.cached_property
    def density(self) -> float:
        """The number of arcs and vertices together, divided by the number of vertices."""
        return 1 + self.graph.num_arcs / self.graph.num_vertices

    def cached(self, build: Callable[..., T], *args: Hashable) -> T:
        """Return `build(union, *args)`, which is computed once for all batches."""
        key = (build, *args)
        if key not in self._cache:
            with modes.outside_modes(), torch.no_grad():
                self._cache[key] = build(self, *args)
        return self._cache[key]


class _Blocks:
    """A pattern of the union and its transpose, which have as many entries in each block."""

    def __init__(self, union: GraphUnion, matrix: Sparse) -> None:
        rows, columns, device = matrix.rows, matrix.columns, union.device
        first_entries = rows.starts.numpy(force=True)[union.vertices.starts]
        self.entries = Spans(first_entries.astype(np.int64), device)
        self.starts = torch.stack([rows.starts[:-1], columns.starts[:-1]], 1).to(device)
        ends = [rows.index, columns.index, rows.order, columns.order]
        self.ends = torch.stack(ends, 1).to(device)


class GraphBatch(Graph):
    """A batch of some graphs of a union, which gathers its operators from the union's.

    What it can't gather, such as a user's operator, it builds as any graph does, on the host.
    """

    _features: Tensor | None = None

    def __init__(self, union: GraphUnion, chosen: Tensor, room: int) -> None:
        self._union, self._room = union, room
        self._device, self._cache = union.device, {}
        self._device_type = union.device.type  # it stays when `to` changes `_device`
        self._requested = chosen  # where the caller had it: on the host, unless there is padding
        self.chosen = chosen.to(union.device, non_blocking=True)
        self.vertices = self._select(union.vertices, room)

    def _for_each_member(
        self, cut: Callable[..., tuple[Tensor, ...]], *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        """Call a kernel. In a stack, it gets the tensors of all members at once."""
        return modes.beneath_vmap(cut, *tensors) if modes.batched(self.chosen) else cut(*tensors)

    def _select(self, spans: Spans, padded_size: int) -> Selection:
        size = padded_size if self._room else spans.count(self._requested)

        def cut(chosen: Tensor) -> tuple[Tensor, ...]:
            return backends.run("spans", "auto", self._device_type, spans.table, chosen, size)

        return Selection(*self._for_each_member(cut, self.chosen))

    def _fill_cache(self, key: tuple[Any, ...]) -> None:
        """Stay in the running stack if each member has its own graphs, and so its own results."""
        if not modes.batched(self.chosen):
            return super()._fill_cache(key)
        build, *args = key
        with torch.no_grad():
            self._cache[key] = build(self, *args)

    def with_features(self, features: Tensor) -> GraphBatch:
        """Return this batch with a row of these features on each of its `selected_arcs`."""
        annotated = copy.copy(self)
        annotated._features = features
        return annotated

    @property
    def features(self) -> Tensor | None:
        if self._features is None:
            return None
        return self._features.to(self._device, torch.float64, copy=True)

    @property
    def real(self) -> Tensor | None:
        """A mask of the vertices that are not padding, or None if the batch is not padded."""
        return self.vertices.owner < len(self.chosen) if self._room else None

    @functools.cached_property
    def selected_arcs(self) -> Selection:
        """The arcs of the union that the batch holds, padded as the entries of `arcs()` are."""
        return self._select(self._union.arcs, self._union.padded_size(self._room, self._union.arcs))

    @property
    def num_vertices(self) -> int:
        return len(self.vertices.owner)

    @property
    def num_arcs(self) -> int:
        return len(self.selected_arcs.owner)

    @property
    def parts(self) -> Tensor:
        return self.vertices.owner.to(self._device, copy=True)

    @property
    def edge_index(self) -> Tensor:
        if self._room:
            raise PaddedBatchError("it reads the arcs themselves, and not only their operators")
        ends, arcs = self._union.cached(_union_ends), self.selected_arcs
        return (ends.index_select(1, arcs.which) - self.vertices.shift[arcs.owner]).to(self._device)

    @property
    def weight(self) -> Tensor:
        weight = self._union.cached(_union_weight)
        return self._gather_values(weight, self.selected_arcs).to(self._device)

    @functools.cached_property
    def _arc_list(self) -> ArcList:  # type: ignore[override]
        """The arcs on the host. Making them is slow, so the next two answer without them."""
        return ArcList.merged(self.edge_index, self.num_vertices, self.weight)

    @property
    def _is_merged(self) -> bool:
        return True

    def _has(self, values: str) -> bool:
        if values == "features":
            return self._features is not None
        return values == "weight" and super()._has(values)

    @functools.cached_property
    def _parts(self) -> Tensor:  # type: ignore[override]
        return self.parts.cpu()

    def operator(self, build: Callable[..., Any], *args: Hashable, like: Tensor | Sparse) -> Sparse:
        if is_built_in(build) and like.device.type == self._device_type:
            return self.cached(GraphBatch._gather_operator, build, args, like.dtype)
        return super().operator(build, *args, like=like)

    def arcs(self, *, loops: bool = False, like: Tensor | Sparse | None = None) -> Arcs:
        device = self._device if like is None else like.device
        if device.type == self._device_type:
            dtype = torch.float64 if like is None else like.dtype
            return self.cached(GraphBatch._gather_arcs, loops, dtype)
        return super().arcs(loops=loops, like=like)

    def _gather_operator(
        self, build: Callable[..., Any], args: tuple[Hashable, ...], dtype: torch.dtype
    ) -> Sparse:
        blocks, union_values, union_transposed = self._union.cached(
            _union_operator, build, args, dtype
        )
        rows, columns, entries = self._gather_pattern(blocks)
        values = transposed = self._gather_values(union_values, entries)[:, None]
        if union_transposed is not None:
            transposed = self._gather_values(union_transposed, entries)[:, None]
        return Sparse(values, rows, columns, transposed)

    def _gather_arcs(self, loops: bool, dtype: torch.dtype) -> Arcs:
        blocks, union_weight = self._union.cached(_union_arcs, loops, dtype)
        rows, columns, entries = self._gather_pattern(blocks)
        weight = self._gather_values(union_weight, entries)
        # It must not refer to the batch, which its own cache would then keep from being freed.
        find = _positions_with_loops if loops else _positions
        positions = functools.partial(find, self._union, self._requested, self._room)
        return Arcs(Sparse.ones(rows, columns), weight, False, positions)

    def _gather_pattern(self, blocks: _Blocks) -> tuple[Rows, Rows, Selection]:
        entries = self._select(blocks.entries, self._union.padded_size(self._room, blocks.entries))
        # No row is cut into pieces, whose number would depend on the graphs.
        cut = functools.partial(
            backends.run, "blocks", "auto", self._device_type, blocks.starts, blocks.ends
        )
        tensors = self._for_each_member(cut, *self.vertices, *entries)
        return Rows(*tensors[:4]), Rows(*tensors[4:]), entries

    def _gather_values(self, union_values: Tensor, entries: Selection) -> Tensor:
        values = union_values.index_select(0, entries.which)
        if self._room:
            return values * (entries.owner < len(self.chosen))  # 0 on padding
        return values


def _max_fill(union: GraphUnion, items: Spans) -> float:
    """Return the most items that any graph has for each of its arcs and vertices."""
    return float((items.sizes / (union.vertices.sizes + union.arcs.sizes).clip(1)).max())


def _union_ends(union: GraphUnion) -> Tensor:
    return union.graph.edge_index.to(union.device)


def _union_weight(union: GraphUnion) -> Tensor:
    return union.graph.weight.to(union.device)


def _union_operator(
    union: GraphUnion, build: Callable[..., Any], args: tuple[Hashable, ...], dtype: torch.dtype
) -> tuple[_Blocks, Tensor, Tensor | None]:
    """Return an operator's blocks, its values, and those of its transpose if they differ."""
    matrix = union.graph.operator(build, *args, like=torch.empty(0, dtype=dtype, device="cpu"))
    assert matrix.transposed_values is not None
    transposed = None
    if matrix.transposed_values is not matrix.values:
        transposed = matrix.transposed_values[:, 0].to(union.device)
    return _Blocks(union, matrix), matrix.values[:, 0].to(union.device), transposed


def _union_arcs(union: GraphUnion, loops: bool, dtype: torch.dtype) -> tuple[_Blocks, Tensor]:
    arcs = union.graph.arcs(loops=loops, like=torch.empty(0, dtype=dtype, device="cpu"))
    return _Blocks(union, arcs.pattern), arcs.weight.to(union.device)


def _union_moves(union: GraphUnion) -> Tensor:
    """Return how far from each entry its arc stands in the list. That is the same in any batch."""
    place = union.graph.arcs().place
    return (place - torch.arange(len(place), dtype=place.dtype, device="cpu")).to(union.device)


def _positions(union: GraphUnion, chosen: Tensor, room: int) -> tuple[Tensor, None]:
    """Find the `Arcs.place` of a batch's own arcs. An entry of the padding has its own number."""
    batch = GraphBatch(union, chosen, room)
    moves = batch._gather_values(union.cached(_union_moves), batch.selected_arcs)
    return moves + torch.arange(len(moves), dtype=moves.dtype, device=moves.device), None


def _positions_with_loops(
    union: GraphUnion, chosen: Tensor, room: int
) -> tuple[Tensor, Loops | None]:
    """Find a batch's `Arcs.place` and `Arcs.loops`, by indexing its arcs as any graph does."""
    return Graph.arcs(GraphBatch(union, chosen, room), loops=True).find_positions()
