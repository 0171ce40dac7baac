"""Batches of small graphs, cut from their disjoint union.

An operator of the union is block-diagonal, and so is its transpose. So each is prepared once, and a
batch gathers its blocks where they lie, on any device. A batch may be padded to a given size, with
vertices that have loops alone: its shapes then don't depend on which graphs it holds.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from unified.graph import arcs as checked
from unified.graph.base import Graph, is_built_in
from unified.graph.pattern import Arcs
from unified.graph.sparse import Sparse
from unified.kernels import backends, modes
from unified.kernels.rows import Rows


class Unpadded(ValueError):
    """A padded batch was asked for what only the graphs themselves have."""


class Spans:
    """Items that lie graph by graph: vertices, arcs or entries. `starts` is [graphs + 1]."""

    def __init__(self, starts: np.ndarray, device: torch.device) -> None:
        self.starts, self.sizes = starts, np.diff(starts)
        self.table = torch.tensor(np.stack([starts[:-1], self.sizes]), device=device)


class Taken(NamedTuple):
    """For each item of a batch: which of the union's it is, and the place of its graph there.

    `shift` is how far back each graph's items have moved. Padding repeats the union's first item,
    and belongs to one more graph.
    """

    which: Tensor
    owner: Tensor
    shift: Tensor


class Union:
    """Of a graph whose `parts` count up from 0. Its batches lie on `device`."""

    def __init__(self, graph: Graph, graphs: int, device: torch.device) -> None:
        self.graph, self.device, (source, _) = graph, device, graph.edge_index.numpy()
        starts = np.searchsorted(np.asarray(graph.parts), np.arange(graphs + 1))
        self.vertices, self.arcs = (
            Spans(starts, device),
            Spans(np.searchsorted(source, starts), device),
        )
        self.kept: dict[Hashable, Any] = {}

    def cut(self, chosen: Tensor, room: int = 0) -> Cut:
        """Of the graphs with these numbers, which lie on the host unless there is `room`.

        That is the number of vertices to pad it to, and must be at least `least_room(chosen)`.
        """
        return Cut(self, chosen, room)

    def least_room(self, chosen: Tensor) -> int:
        """With some vertices to spare, on which the spare entries lie."""
        vertices, arcs = (
            int(one.sizes[chosen.numpy()].sum()) for one in (self.vertices, self.arcs)
        )
        return max(vertices + vertices // 64 + 1, math.ceil((vertices + arcs) / self.density))

    @functools.cached_property
    def density(self) -> float:
        """Arcs and vertices, for each vertex."""
        return 1 + self.graph.num_arcs / self.graph.num_vertices


class _Blocks:
    """A pattern of the union and its transpose, which have as many entries in each block."""

    def __init__(self, union: Union, matrix: Sparse) -> None:
        both, device, first = (matrix.rows, matrix.columns), union.device, union.vertices.starts
        self.entries = Spans(matrix.rows.starts.numpy(force=True)[first].astype(np.int64), device)
        self.starts = torch.stack([rows.starts[:-1] for rows in both], 1).to(device)
        self.ends = torch.stack([*(r.index for r in both), *(r.order for r in both)], 1).to(device)
        # The most entries that any graph has for each of its arcs and vertices.
        self.most = (self.entries.sizes / (union.vertices.sizes + union.arcs.sizes).clip(1)).max()


class Cut(Graph):
    """What it can't take from the union, it builds as any graph does, on the host."""

    def __init__(self, union: Union, chosen: Tensor, room: int) -> None:
        self._union, self._room, self._device, self._cache = union, room, union.device, {}
        self._given, self._device_type = chosen, union.device.type
        self.chosen = chosen.to(union.device, non_blocking=True)
        self.vertices = self._taken(union.vertices, room)

    def _run(self, kernel: str, *arguments: Any) -> Any:
        """Numba's kernels make no padding, which only a GPU gains by."""
        return backends.run(
            kernel, "torch" if self._room else "auto", self._device_type, *arguments
        )

    def _taken(self, spans: Spans, room: int) -> Taken:
        total = room if self._room else int(spans.sizes[self._given.numpy()].sum())
        return Taken(*self._run("spans", spans.table, self.chosen, total))

    @property
    def real(self) -> Tensor | None:
        """Which vertices are no padding, if there is any."""
        return self.vertices.owner < len(self.chosen) if self._room else None

    @functools.cached_property
    def arcs_taken(self) -> Taken:
        if self._room:
            raise Unpadded("it reads the arcs themselves, and not only their operators")
        return self._taken(self._union.arcs, 0)

    @property
    def num_vertices(self) -> int:
        return len(self.vertices.owner)

    @property
    def num_arcs(self) -> int:
        return len(self.arcs_taken.owner)

    @property
    def parts(self) -> Tensor:
        return self.vertices.owner.to(self._device, copy=True)

    @property
    def edge_index(self) -> Tensor:
        whole, (which, owner, *_) = self._of_union("edge_index"), self.arcs_taken
        return (whole.index_select(1, which) - self.vertices.shift[owner]).to(self._device)

    @property
    def weight(self) -> Tensor:
        return self._of_union("weight").index_select(0, self.arcs_taken.which).to(self._device)

    @functools.cached_property
    def _matrix(self) -> sp.csr_array:
        return checked.merge(self.edge_index, self.num_vertices, self.weight)

    @functools.cached_property
    def _parts(self) -> Tensor:  # type: ignore[override]
        return self.parts.cpu()

    def _of_union(self, name: str) -> Tensor:
        return self._kept(name, lambda: getattr(self._union.graph, name).to(self._union.device))

    def _kept(self, key: Hashable, build: Callable[[], Any]) -> Any:
        if key not in self._union.kept:
            with modes.lasting(), torch.no_grad():
                self._union.kept[key] = build()
        return self._union.kept[key]

    def operator(self, build: Callable[..., Any], *args: Hashable, like: Tensor | Sparse) -> Sparse:
        if is_built_in(build) and like.device.type == self._device_type:
            return self.cached(_operator, build, args, like.dtype)
        return super().operator(build, *args, like=like)

    def arcs(self, *, loops: bool = False, like: Tensor | Sparse | None = None) -> Arcs:
        device = self._device if like is None else like.device
        if device.type == self._device_type:
            return self.cached(_arcs, loops, torch.float64 if like is None else like.dtype)
        return super().arcs(loops=loops, like=like)

    def _pattern(self, blocks: _Blocks) -> tuple[Rows, Rows, Taken]:
        room = math.ceil(self._room * self._union.density * blocks.most)
        entries, vertices = self._taken(blocks.entries, room), self.vertices
        # No row is cut into pieces, whose number would depend on the graphs.
        parts = self._run("blocks", blocks.starts, blocks.ends, *vertices, *entries)
        return Rows(*parts[:4]), Rows(*parts[4:]), entries

    def _values(self, whole: Tensor, entries: Taken) -> Tensor:
        values = whole.index_select(0, entries.which)
        return values * (entries.owner < len(self.chosen)) if self._room else values


def _operator(cut: Any, build: Callable[..., Any], args: Any, dtype: torch.dtype) -> Sparse:
    def prepare() -> tuple[_Blocks, list[Tensor]]:
        whole = cut._union.graph.operator(build, *args, like=_like(dtype))
        both = {id(one): one for one in (whole.values, whole.transposed_values)}.values()
        return _Blocks(cut._union, whole), [one[:, 0].to(cut._union.device) for one in both]

    blocks, both = cut._kept((build, args, dtype), prepare)
    rows, columns, entries = cut._pattern(blocks)
    values = [cut._values(one, entries)[:, None] for one in both]
    return Sparse(values[0], rows, columns, values[-1])


def _like(dtype: torch.dtype) -> Tensor:
    return torch.empty(0, dtype=dtype, device="cpu")


def _arcs(cut: Any, loops: bool, dtype: torch.dtype) -> Arcs:
    def prepare() -> tuple[_Blocks, Tensor]:
        whole = cut._union.graph.arcs(loops=loops, like=_like(dtype))
        return _Blocks(cut._union, whole.pattern), whole.weight.to(cut._union.device)

    blocks, weight = cut._kept((loops, dtype), prepare)
    rows, columns, entries = cut._pattern(blocks)
    # Not of the batch itself, which its own cache would then keep from being freed.
    listed = functools.partial(_listed, cut._union, cut._given, cut._room, loops)
    return Arcs(Sparse.ones(rows, columns), cut._values(weight, entries), False, listed)


def _listed(union: Union, chosen: Tensor, room: int, loops: bool) -> Any:
    return Graph.arcs(Cut(union, chosen, room), loops=loops).listed()
